// The conversation's page.

import { startComposer } from "./composer.js";
import { keepCurrent } from "./connection.js";
import { startMessages } from "./messages.js";
import { startPanel } from "./panel.js";
import { applyPatches } from "./patches.js";
import { followGrowth, holdScrolledCards } from "./scrolling.js";
import { startShell } from "./shell.js";

const byId = (id) => document.getElementById(id);

function runTimers() {
  const seen = new WeakMap();
  setInterval(() => {
    for (const timer of document.querySelectorAll('[data-status="running"] > .steps > summary [data-seconds]')) {
      const given = Number(timer.dataset.seconds);
      if (seen.get(timer)?.given !== given) seen.set(timer, { given, at: performance.now() });
      const seconds = Math.floor(given + (performance.now() - seen.get(timer).at) / 1000);
      const text = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
      if (timer.textContent !== text) timer.textContent = text;
    }
  }, 250);
}

const { path, seq } = byId("chat").dataset;
const toEnd = followGrowth(byId("scroller"), byId("latest"));
startComposer(toEnd);
startMessages();
holdScrolledCards();
runTimers();
const { renewSidebar } = await startShell();

if (Number(seq)) {
  const onChange = startPanel(path);
  const listing = () => `${byId("status").dataset.state} ${byId("heading").textContent}`;
  let listed = listing();
  keepCurrent(
    path,
    seq,
    (frame) => {
      applyPatches(frame.patches);
      onChange(frame.seq);
      if (listed === listing()) return;
      listed = listing();
      document.title = `${byId("heading").textContent.trim()} · Leadhand`;
      renewSidebar();
    },
    (trouble) => byId("offline").textContent === trouble || Object.assign(byId("offline"), { textContent: trouble, hidden: !trouble }),
  );
}
document.body.dataset.ready = "";
