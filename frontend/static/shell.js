// What every page with the sidebar needs: htmx, requests, panes and the search.

import { loadHtmx } from "./load-htmx.js";
import { refreshPanes, startPanes } from "./panes.js";
import { usePatches } from "./patches.js";
import { handleResponses } from "./requests.js";

function startSidebar() {
  const list = document.getElementById("conversations");
  const ask = (name, value) => {
    const url = new URL(list.dataset.src, location);
    url.searchParams.set(name, value);
    list.dataset.src = url.pathname + url.search;
    refreshPanes();
  };
  const search = document.getElementById("search");
  for (const type of ["input", "compositionend"]) {
    search.addEventListener(type, (event) => event.isComposing || ask("q", search.value));
  }
  list.addEventListener("click", ({ target }) => target.dataset.count && ask("count", target.dataset.count));
  // Other conversations go on working, and this page has no stream of theirs.
  const renew = () => {
    list.dataset.rev = performance.now();
    refreshPanes();
  };
  setInterval(() => list.querySelector(".running, .waiting") && renew(), 5000);
  addEventListener("focus", renew);
  return renew;
}

// Until htmx has come, a form would submit itself to nowhere and a button would do nothing. Both wait for it.
async function holdInputUntil(ready) {
  let held;
  const hold = (event) => {
    const { target, submitter } = event;
    const button = event.type === "click" && target.closest("button:is([hx-post], [hx-delete])");
    if (!button && event.type === "click") return;
    event.preventDefault();
    held = () => (button ? button.click() : target.requestSubmit(submitter));
  };
  for (const type of ["submit", "click"]) document.addEventListener(type, hold);
  await ready;
  for (const type of ["submit", "click"]) document.removeEventListener(type, hold);
  held?.();
}

export async function startShell() {
  handleResponses();
  await holdInputUntil(loadHtmx().then(usePatches));
  startPanes();
  return { renewSidebar: startSidebar() };
}
