// New text is followed only while the reader is at its end and is doing nothing else.

const NEAR = 40;

export function followGrowth(scroller, button) {
  const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  let following = !location.hash;
  let lastTop = 0;
  const follow = () => {
    if (following) scroller.scrollTo(0, scroller.scrollHeight);
    lastTop = scroller.scrollTop;
    button.hidden = distance() < 4 * NEAR;
  };
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop !== lastTop) following = distance() < (scroller.scrollTop > lastTop ? NEAR : 2) && (following || scroller.scrollTop > lastTop);
    lastTop = scroller.scrollTop;
    button.hidden = distance() < 4 * NEAR;
  });
  for (const use of ["pointerdown", "focusin"]) scroller.firstElementChild.addEventListener(use, () => (following = false));
  const observer = new ResizeObserver(follow);
  observer.observe(scroller);
  observer.observe(scroller.firstElementChild);
  const toEnd = () => {
    following = true;
    follow();
  };
  button.addEventListener("click", toEnd);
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
