// New text is followed only while the reader is at its end and is doing nothing else.

const NEAR = 40;
const WORKING_GROUP = '#history > :last-child > .group:has(> .cards > :is([data-status="running"], [data-status="queued"]))';

export function followGrowth(scroller, button) {
  const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const size = () => `${scroller.scrollHeight} ${scroller.clientHeight}`;
  let following = !location.hash;
  let last = {};

  function note() {
    last = { top: scroller.scrollTop, size: size() };
    button.hidden = following || distance() < 4 * NEAR;
  }

  // The first cards of a large group are the ones at work, so following stops at its top.
  function follow() {
    const group = following && !document.querySelector("#pending > *") && document.querySelector(WORKING_GROUP);
    if (following) scroller.scrollTop = Math.max(scroller.scrollTop, group ? group.offsetTop : scroller.scrollHeight);
    note();
  }

  // A change of layout scrolls too, and says nothing of what the reader wants.
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop > last.top && distance() < NEAR) following = true;
    else if (scroller.scrollTop !== last.top && size() === last.size) following = false;
    note();
  });
  const stop = () => (following = false);
  scroller.addEventListener("wheel", ({ deltaY }) => deltaY < 0 && stop(), { passive: true });
  scroller.addEventListener("pointerdown", ({ target }) => target.matches(".column") || stop());
  scroller.addEventListener("focusin", stop);
  // A card that opens moves to a row of its own.
  scroller.addEventListener("click", ({ target }) => {
    const summary = target.closest(".steps > summary");
    if (summary) requestAnimationFrame(() => summary.scrollIntoView({ block: "nearest" }));
  });
  const observer = new ResizeObserver(follow);
  observer.observe(scroller);
  observer.observe(scroller.firstElementChild);
  const toEnd = () => {
    following = true;
    scroller.scrollTop = scroller.scrollHeight;
    note();
  };
  button.addEventListener("click", toEnd);
  // Having answered or steered, the reader is back to watching.
  document.addEventListener("htmx:after:request", () => (following ||= distance() < NEAR));
  return toEnd;
}

// A card's text is laid out from its end, which follows for free. Once the reader scrolls back, it is laid out from
// its start instead, so that new text moves nothing.
export function holdScrolledCards() {
  document.addEventListener(
    "scroll",
    ({ target: box }) => {
      if (!box.matches?.(".output.following")) return;
      const range = box.scrollHeight - box.clientHeight;
      if (!("held" in box.dataset) && box.scrollTop < -2) {
        const top = range + box.scrollTop;
        box.dataset.held = "";
        box.scrollTop = top;
      } else if ("held" in box.dataset && box.scrollTop > range - 2) {
        delete box.dataset.held;
        box.scrollTop = 0;
      }
    },
    true,
  );
}
