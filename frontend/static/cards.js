// What cards do by themselves: timers, opening, filtering, and keeping the reader's place.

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

// A card's text is laid out from its end, which follows for free. Once the reader scrolls back, it is laid out from
// its start instead, so that new text moves nothing.
function holdScrolledCards() {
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

export function startCards() {
  runTimers();
  holdScrolledCards();
  document.addEventListener(
    "toggle",
    ({ target }) => {
      if (!target.matches(".steps")) return;
      target.parentElement.toggleAttribute("data-open", target.open);
      // It has moved to a row of its own, or back.
      (target.open ? target.parentElement.firstElementChild : target).scrollIntoView({ block: "nearest" });
    },
    true,
  );
  document.addEventListener("change", ({ target }) => {
    if (target.matches(".filter")) target.parentElement.dataset.filter = target.value;
  });
}
