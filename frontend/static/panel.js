// The side panel: the timeline, the files, and the preview of one.

import { refreshPanes } from "./panes.js";

const byId = (id) => document.getElementById(id);

export function startPanel(path) {
  const panel = byId("panel");
  const files = `/api${path}/artifacts/`;
  const covering = matchMedia("(max-width: 76rem)");
  let opener;

  function show(name) {
    const tab = name === "preview" ? "files" : name;
    panel.hidden = !name;
    panel.dataset.showing = name;
    byId("chat").inert = Boolean(name) && covering.matches;
    for (const pane of panel.querySelectorAll(".pane")) pane.hidden = pane.id !== name;
    for (const each of ["timeline", "files"]) byId(`toggle-${each}`).ariaExpanded = each === tab;
    if (name) byId("panel-title").textContent = byId(`toggle-${tab}`).ariaLabel;
    (name ? panel : opener)?.focus({ preventScroll: true });
    refreshPanes();
  }

  function preview(link) {
    const src = `${path}/preview?${new URLSearchParams({ path: decodeURIComponent(link.pathname.slice(files.length)) })}`;
    if (byId("preview").dataset.src !== src) byId("preview").replaceChildren();
    byId("preview").dataset.src = src;
    show("preview");
  }

  const chooseRequest = (id) => (byId("timeline").dataset.src = `${path}/timeline?request_id=${id ?? ""}`);

  document.addEventListener("click", (event) => {
    const control = event.target.closest("a[href], [data-panel], #close-panel");
    if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const isFile = control.pathname?.startsWith(files) && !control.hasAttribute("download");
    if (!panel.contains(control) && (isFile || control.dataset.panel)) opener = control;
    if (isFile) {
      event.preventDefault();
      preview(control);
    } else if (control.dataset.panel) {
      if (control.dataset.panel === "timeline") chooseRequest(control.dataset.request);
      show(control.ariaExpanded === "true" ? null : control.dataset.panel);
    } else if (control.id === "close-panel" || (covering.matches && panel.contains(control) && control.hash)) {
      show(null);
    }
  });
  panel.addEventListener("change", ({ target }) => chooseRequest(target.value) && refreshPanes());
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && !panel.hidden && !document.querySelector("dialog[open]")) show(null);
  });
  covering.addEventListener("change", () => (byId("chat").inert = !panel.hidden && covering.matches));

  // The timeline's clock runs between events too.
  setInterval(() => {
    if (byId("status").matches("[data-working]")) byId("timeline").dataset.rev = performance.now();
    if (!panel.hidden) refreshPanes();
  }, 500);
  return function onChange(seq) {
    byId("timeline").dataset.rev = seq;
    byId("files").dataset.rev = byId("preview").dataset.rev = byId("status").dataset.filesChanged;
  };
}
