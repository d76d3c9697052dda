// Loads htmx from the pinned CDN address, or from the local copy where that cannot be reached.

const PATIENCE_MS = 1500;
const meta = document.querySelector('meta[name="htmx-scripts"]');
const scripts = JSON.parse(meta.content);

function add(tag, attributes) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement(tag), attributes, { onload, onerror }));
  });
}

// Preloading runs nothing, so a copy that arrives after we gave up on it does no harm.
async function cdnAnswers(cdn) {
  if (!cdn || sessionStorage.getItem("cdn-failed")) return false;
  const preloads = scripts.map(([path, integrity]) =>
    add("link", { rel: "preload", as: "script", href: cdn + path, integrity, crossOrigin: "anonymous" }),
  );
  try {
    await Promise.race([Promise.all(preloads), new Promise((_, late) => setTimeout(late, PATIENCE_MS))]);
    return true;
  } catch {
    sessionStorage.setItem("cdn-failed", "true");
    return false;
  }
}

export async function loadHtmx() {
  const useCdn = await cdnAnswers(meta.dataset.cdn);
  await Promise.all(
    scripts.map(([path, integrity]) => {
      const src = useCdn ? meta.dataset.cdn + path : `/static/vendor/${path.split("/").pop()}`;
      return add("script", { src, integrity, crossOrigin: "anonymous", async: false });
    }),
  );
  htmx.process(document.body);
}
