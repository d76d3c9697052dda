// The conversation's page.

import { startCards } from "./cards.js";
import { startComposer } from "./composer.js";
import { keepCurrent } from "./connection.js";
import { startMessages } from "./messages.js";
import { startPanel } from "./panel.js";
import { applyPatches } from "./patches.js";
import { followGrowth } from "./scrolling.js";
import { startShell } from "./shell.js";

const byId = (id) => document.getElementById(id);

const { path, seq } = byId("chat").dataset;
const toEnd = followGrowth(byId("scroller"), byId("latest"));
startComposer(toEnd);
startMessages();
startCards();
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
      byId("chat").toggleAttribute("data-busy", byId("status").matches("[data-busy]"));
      if (byId("history").children.length) document.querySelector(".welcome")?.remove();
      if (listed === listing()) return;
      listed = listing();
      document.title = `${byId("heading").textContent.trim()} · Leadhand`;
      renewSidebar();
    },
    (trouble) => byId("offline").textContent === trouble || Object.assign(byId("offline"), { textContent: trouble, hidden: !trouble }),
  );
}
document.body.dataset.ready = "";
