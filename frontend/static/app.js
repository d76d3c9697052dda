// What the server cannot do for the page: errors, the connection, scrolling and timers.

import { startComposer } from "./composer.js";
import { loadHtmx } from "./load-htmx.js";

const byId = (id) => document.getElementById(id);

function showProblem(message) {
  Object.assign(byId("problem"), { textContent: message, hidden: !message });
}

function reportRequests() {
  document.addEventListener("htmx:after:request", ({ target, detail: { ctx } }) => {
    if (ctx.response.status < 400) {
      showProblem("");
      if (target.id?.startsWith("steer-")) target.reset();
    } else if (ctx.response.headers.get("content-type")?.includes("json")) {
      showProblem(JSON.parse(ctx.text).detail);
    } else {
      showProblem(`The server answered ${ctx.response.status}. What you typed is still here.`);
    }
  });
  // Only the live stream changes the page. An error's text must never be read as HTML.
  document.addEventListener("htmx:before:swap", (event) => event.target.id === "live" || event.preventDefault());
  document.addEventListener("htmx:error", ({ target }) => {
    if (target.id !== "live") showProblem("Leadhand could not be reached. What you typed is still here.");
  });
}

// Browsers allow six connections to a server, so only a visible tab holds one.
function keepConnected(live) {
  const connect = () => document.hidden || htmx.trigger(live, "shown");
  document.addEventListener("visibilitychange", connect);
  live.addEventListener("htmx:sse:error", () => (byId("offline").hidden = false));
  live.addEventListener("htmx:sse:after:connection", () => (byId("offline").hidden = true));
  // htmx retries a stream that broke, but not one that never opened.
  for (const failure of ["htmx:error", "htmx:response:error"]) {
    live.addEventListener(failure, () => {
      byId("offline").hidden = false;
      setTimeout(connect, 2000);
    });
  }
  connect();
}

// Follow new content, unless the reader has scrolled up.
function followGrowth(scroller) {
  let following = true;
  let lastTop = 0;
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    if (atEnd || scroller.scrollTop < lastTop) following = atEnd;
    lastTop = scroller.scrollTop;
  });
  scroller.addEventListener("click", ({ target }) => {
    if (target.closest("summary")) following = false;
  });
  const observer = new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight));
  observer.observe(scroller);
  observer.observe(scroller.firstElementChild);
}

function runTimers() {
  const seen = new WeakMap();
  setInterval(() => {
    for (const timer of document.querySelectorAll('[data-status="running"] > .facts [data-seconds]')) {
      const seconds = Number(timer.dataset.seconds);
      if (seen.get(timer)?.seconds !== seconds) seen.set(timer, { seconds, at: performance.now() });
      timer.textContent = `${Math.round(seconds + (performance.now() - seen.get(timer).at) / 1000)} s`;
    }
  }, 500);
}

startComposer(showProblem);
reportRequests();
followGrowth(byId("scroller"));
runTimers();
await loadHtmx();
if (byId("live")) keepConnected(byId("live"));
