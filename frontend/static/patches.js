// Applies the server's patches. Each is [kind, the id of an element, ...its arguments].

import { undisturbed } from "./undisturbed.js";

const sources = new WeakMap(); // the HTML that an element was last spliced to
let htmxApi;

function fragment(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html.trim() }).content;
}

const kinds = {
  morph(element, html) {
    htmxApi.morph(element, fragment(html), false);
    htmx.process(document.getElementById(element.id));
  },
  fill(element, html) {
    htmxApi.morph(element, fragment(html), true);
    htmx.process(element);
  },
  add(element, html) {
    const content = Object.assign(document.createElement("template"), { innerHTML: html }).content;
    const added = [...content.children];
    element.append(content);
    added.forEach((each) => htmx.process(each));
  },
  text(element, text) {
    if (element.lastChild?.appendData) element.lastChild.appendData(text);
    else element.append(text);
  },
  splice(element, tail, kept) {
    const html = (sources.get(element) ?? "").slice(0, kept) + tail;
    sources.set(element, html);
    htmxApi.morph(element, fragment(html), true);
  },
  reset: (form) => form.reset(),
};

export function usePatches() {
  htmx.registerExtension("patches", {
    init: (api) => (htmxApi = api),
    htmx_before_morph_node: (_, { newNode }) => !newNode.hasAttribute("data-keep"),
  });
}

export function applyPatches(patches) {
  if (!patches.length) return;
  const lastMorphs = new Map(patches.filter(([kind]) => kind === "morph").map((patch) => [patch[1], patch]));
  undisturbed(() => {
    for (const patch of patches) {
      const [kind, id, ...rest] = patch;
      const element = document.getElementById(id);
      if (element && (kind !== "morph" || lastMorphs.get(id) === patch)) kinds[kind](element, ...rest);
    }
  });
  document.dispatchEvent(new Event("patched"));
}
