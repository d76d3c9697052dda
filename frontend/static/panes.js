// An element with `data-src` fetches its own content while it is in view, and again whenever that or `data-rev` changes.

import { applyPatches } from "./patches.js";
import { fetchFrame } from "./requests.js";

const loaded = new WeakMap();
const busy = new WeakSet();

const wanted = (pane) => `${pane.dataset.src} ${pane.dataset.rev}`;

async function load(pane) {
  const version = wanted(pane);
  const { src } = pane.dataset;
  let pause = Number(pane.dataset.pause ?? 100);
  const began = performance.now();
  busy.add(pane);
  try {
    const have = pane.querySelectorAll(":scope > [id]").length;
    const { patches } = await fetchFrame("grows" in pane.dataset ? `${src}?have=${have}` : src);
    pane.querySelector(":scope > .problem")?.remove();
    if (pane.isConnected && pane.dataset.src === src) applyPatches(patches);
    loaded.set(pane, version);
  } catch (error) {
    pane.querySelector(":scope > .problem")?.remove();
    pane.append(Object.assign(document.createElement(pane.matches("ul") ? "li" : "p"), { className: "problem", textContent: error.message }));
    pause = 3000;
  }
  setTimeout(() => busy.delete(pane) && refreshPanes(), pane.dataset.src === src ? Math.max(pause, performance.now() - began) : 0);
}

export function refreshPanes() {
  if (document.hidden) return;
  for (const pane of document.querySelectorAll("[data-src]:not([hidden], details:not([open]) *)")) {
    if (!busy.has(pane) && loaded.get(pane) !== wanted(pane)) load(pane);
  }
}

export function startPanes() {
  for (const pane of document.querySelectorAll("[data-loaded]")) loaded.set(pane, wanted(pane));
  for (const event of ["toggle", "patched", "visibilitychange"]) document.addEventListener(event, refreshPanes, true);
  refreshPanes();
}
