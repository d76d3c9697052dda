// Morphing keeps the elements that stay. This keeps what the user had selected, opened or focused in those that go,
// as when a draft gives way to the finished reply.

const opened = new Set();

document.addEventListener(
  "toggle",
  ({ target }) => target.matches("details[id]") && (target.open ? opened.add(target.id) : opened.delete(target.id)),
  true,
);

// Blocks of Markdown are laid out with line breaks between them, which differ between a draft and its reply.
const visible = (text) => text.replaceAll("\n", "").length;

function placeOf(node, offset) {
  const holder = (node.nodeType === Node.TEXT_NODE ? node.parentElement : node).closest?.("[data-text]");
  if (!holder) return { node, offset };
  const before = new Range();
  before.setStart(holder, 0);
  before.setEnd(node, offset);
  return { node, offset, key: holder.dataset.text, count: visible(before.toString()) };
}

function pointAt({ node, offset, key, count }, isStart) {
  const holder = key && document.querySelector(`[data-text="${CSS.escape(key)}"]`);
  if (!holder) return node.isConnected && offset <= (node.length ?? node.childNodes.length) ? [node, offset] : null;
  const walker = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const { data } = walker.currentNode;
    if (count < visible(data) + !isStart) {
      let at = 0;
      while (count > 0 || (isStart && data[at] === "\n")) count -= data[at++] !== "\n";
      return [walker.currentNode, at];
    }
    count -= visible(data);
  }
  return [holder, holder.childNodes.length];
}

function keepSelection() {
  const selection = getSelection();
  if (selection.isCollapsed) return () => {};
  const text = selection.toString();
  const isForward = selection.direction !== "backward";
  const anchor = placeOf(selection.anchorNode, selection.anchorOffset);
  const focus = placeOf(selection.focusNode, selection.focusOffset);
  return () => {
    if (selection.toString() === text) return;
    const points = [pointAt(anchor, isForward), pointAt(focus, !isForward)];
    if (points.every(Boolean)) selection.setBaseAndExtent(...points.flat());
  };
}

// If the focused control goes, as Stop does when it has worked, the keyboard's place is the nearest thing that stays.
function keepFocus() {
  const focused = document.activeElement;
  const around = [focused.closest("details[id]")?.id, focused.closest(".card")?.id, focused.closest("#dock, .user, .closing") && "message"];
  return () => {
    if (focused.isConnected || document.activeElement !== document.body) return;
    const heir = [focused.id, ...around].map((id) => id && document.getElementById(id)).find(Boolean);
    (heir?.querySelector(":scope > summary") ?? heir)?.focus({ preventScroll: true });
  };
}

export function undisturbed(change) {
  const restorers = [keepFocus(), keepSelection()];
  change();
  for (const id of opened) document.getElementById(id)?.toggleAttribute("open", true);
  restorers.forEach((restore) => restore());
}
