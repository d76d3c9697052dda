"""Measures the page in Chromium against a scripted model.

    .venv/bin/python -m benchmarks.page [NAME ...]

It needs the test dependencies, which `make test` installs.
"""

import gzip
import statistics
import time

from playwright.sync_api import expect

from benchmarks.interfaces import PATIENCE_MS, browser, run_trials, timed, wide
from tests.support.plays import calls, fan_out, say, write
from tests.support.processes import Model, Server

PARAGRAPH = "Some **bold** words and a [link](a.md) in a line of text. " * 8 + "\n\n"
ANSWER = f"## Title\n\n{PARAGRAPH * 2}| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\nprint(sum([1, 2]))\n```\n"
# When each mark has been painted, and the time between frames.
WATCH = """() => {
  window.seen = {}; window.gaps = []; let last = performance.now();
  (function frame(now = last) {
    gaps.push(now - last); last = now;
    for (const [, mark] of (document.querySelector(".card .output")?.textContent ?? "").matchAll(/mark(\\d+)x/g)) {
      if (!(mark in seen)) { seen[mark] = 0; setTimeout(() => (seen[mark] = Date.now())); }
    }
    requestAnimationFrame(frame);
  })();
}"""


def spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.0f} ms, 95th percentile {statistics.quantiles(values, n=20)[-1]:.0f} ms"


def tokens(server: Server, model: Model) -> None:
    """One card is sent a mark at each step, while the others stream 20 tokens a second each."""
    marks = 20
    with browser(server) as page:
        for width in (3, 24, 200):
            model.reset()
            steps = [calls(write(f"{n}.txt"), text=f"mark{n}x", wait=0.4, gate=str(n)) for n in range(marks)]
            lead = fan_out("busy", map(str, range(width)))
            lead[0]["calls"][0]["args"]["prompt"] = "[[play:marked]]"
            model.plays(lead=lead, marked=steps, busy=[say("end", tokens=2000, pace=0.05)])
            thread = server.thread()
            page.goto(f"{server.url}/threads/{thread.id}")
            thread.start(**wide(width))
            expect(page.locator(".tally")).to_have_text(f"{width} running", timeout=PATIENCE_MS)
            page.evaluate(WATCH)
            for n in range(marks):
                page.wait_for_function(f"() => seen[{n}]", polling=100)
                model.open(str(n))
            seen, gaps = page.evaluate("[seen, gaps]")
            thread.post("/cancel")
            sent = {str(each["turn"]): (each["start"] + 0.4) * 1000 for each in model.requests("marked")}
            delays = [seen[mark] - sent[mark] for mark in seen if mark != "0"]
            print(f"{width:3} cards: a token is painted after {spread(delays)}; a frame takes {spread(gaps)}")


def cards(server: Server, model: Model) -> None:
    steps = [calls(write(f"<tag>-{n}.txt"), tokens=100, pace=0.01) for n in range(3)]
    with browser(server) as page:
        for width in (3, 128):
            model.plays(lead=fan_out("sub", map(str, range(width))), sub=[*steps, say("end", tokens=100, pace=0.01)])
            thread = server.thread()
            page.goto(f"{server.url}/threads/{thread.id}")
            with timed(f"{width} cards of 4.3 s each, until the page shows them done"):
                thread.start(**wide(width))
                expect(page.locator(".tally")).to_have_text(f"{width} done", timeout=PATIENCE_MS)
            with timed(f"reloading the page with {width} cards"):
                page.reload()


def opening(server: Server, model: Model) -> None:
    model.plays(lead=[say(f"Answer <tag>.\n\n{ANSWER}")])
    thread = server.thread()
    for n in range(100):
        thread.wait(f"[[play:lead:{n}]]")
    with browser(server) as page:
        for visit in ("first", "second", "third"):
            page.goto("about:blank")
            began = time.monotonic()
            page.goto(f"{server.url}/threads/{thread.id}", wait_until="commit")
            page.wait_for_function("() => document.body?.dataset.ready === ''")
            print(f"{time.monotonic() - began:7.2f} s  opening 200 messages until the page works, {visit} time")
            page.wait_for_function("() => document.querySelectorAll('.user').length === 100")
            print(f"{time.monotonic() - began:7.2f} s  until the earliest are there too")
        urls = page.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    size = sum(len(gzip.compress(server.http.get(url).content)) for url in set(urls) if url.endswith((".js", ".css")))
    print(f"{size / 1000:7.0f} kB of script and style, compressed")


def streaming(server: Server, model: Model) -> None:
    shapes = {"paragraphs": ("", PARAGRAPH), "one table": ("| a | b |\n|---|---|\n", "| some words | 12345 |\n")}
    for name, (head, piece) in (shapes | {"one code block": ("```python\n", "total = total + 12345\n")}).items():
        for size in (10_000, 40_000):
            model.plays(lead=[say(head + piece * (size // len(piece)), pace=0.0005)])
            thread, received = server.thread(), 0
            with server.http.stream("GET", f"/threads/{thread.id}/live") as response:
                thread.start()
                for line in response.iter_lines():
                    received += len(line.encode())
                    if "closing-" in line:
                        break
            print(f"{received / 1000:7.0f} kB streamed for {size // 1000} kB of {name}")


if __name__ == "__main__":
    run_trials(tokens, cards, opening, streaming)
