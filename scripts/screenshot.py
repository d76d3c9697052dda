"""Remakes docs/screenshot.png: the real app, tools and browser, with a scripted model."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.plays import bash, call, calls, read, say, write
from tests.support.processes import KEY, ROOT, Model, Server

REQUEST = "How did the bakery's year go, and can we afford the new oven?"
BY_REGION = "awk -F, 'NR>1 {sum[$2]+=$5} END {for (r in sum) print r, sum[r]}' uploads/sales.csv; sleep 1.5"
SALES = "**North** sold the most, but **West** grew fastest. Cake sales peak in December."
OVEN = "The oven broke twice, and parts are no longer made. A new one costs **$15,000** and closes the shop for"
SLOW_TEST = ("test_prices.py", "import time; time.sleep(60)")  # so that its command is still running


def brief(title: str, play: str, role: str) -> dict[str, object]:
    return call("task", description=title, prompt=f"[[play:{play}]]", subagent_type=role)


def script(model: Model) -> None:
    tasks = [brief("Sales by region", "sales", "analyst"), brief("The case for an oven", "oven", "researcher")]
    tasks += [brief("Check the price code", "code", "coder"), brief("Cost of two days shut", "shut", "analyst")]
    opening = calls(*tasks, text="I'll split this into four parts and work on them side by side.", wait=0.8)
    model.plays(**{"": [opening]})  # the play for a request that names none
    model.plays(
        sales=[calls(bash(BY_REGION), wait=1), calls(write("regions.md", SALES), wait=1), say(SALES, wait=0.7)],
        oven=[calls(read("uploads/bakery-report.txt"), wait=2), say(OVEN, wait=3, pace=0.06, gate="never")],
        code=[
            calls(read("uploads/prices.py"), wait=1.4),
            calls(
                call("edit_file", path="uploads/prices.py", old_string="[1:]", new_string=""),
                wait=1.6,
                text="The total skips the first item.",
            ),
            calls(bash("python -m unittest discover uploads"), wait=1),
        ],
        shut=[
            calls(
                call("ask_user", question="Which two days would the shop close?", options=["Mon and Tue", "A weekend"]),
                wait=2,
            )
        ],
    )


def main() -> None:
    with contextlib.ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        model = stack.enter_context(contextlib.closing(Model(folders[0])))
        server = stack.enter_context(contextlib.closing(Server(folders[1], **model.variables)))
        for earlier in ("Compare three heat pumps", "Summarise the outage review"):
            server.thread().wait(earlier)
        script(model)
        thread = server.thread()
        names = ("sales.csv", "bakery-report.txt", "prices.py")
        thread.upload(*((name, (ROOT / "examples" / name).read_bytes()) for name in names), SLOW_TEST)
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 1010}, device_scale_factor=1.5)
        page.goto(f"{server.url}/threads/{thread.id}?token={KEY}")
        page.get_by_label("Message", exact=True).fill(REQUEST)
        page.keyboard.press("Enter")
        page.locator("#toggle-timeline").click()
        expect(page.locator(".card", has_text="closes the shop for")).to_be_visible(timeout=30_000)
        page.wait_for_timeout(700)
        page.screenshot(path=ROOT / "docs" / "screenshot.png")


if __name__ == "__main__":
    main()
