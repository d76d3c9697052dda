"""Times what users wait for besides the model: Stop, the tools, and a restart with much in hand.

    .venv/bin/python -m benchmarks.interfaces [NAME ...]

It needs the test dependencies, which `make test` installs.
"""

import contextlib
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tests.support import sample_documents as samples
from tests.support.client import Thread
from tests.support.plays import bash, call, calls, fan_out, read, say
from tests.support.processes import KEY, Model, Server
from tests.support.sites import Site

PATIENCE_MS = 120_000


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    print(f"{time.monotonic() - began:7.2f} s  {what}", flush=True)


@contextlib.contextmanager
def browser(server: Server) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{server.url}/?token={KEY}")
        yield page


def wide(width: int) -> dict[str, int]:
    return {"max_concurrent_subagents": width, "max_total_subagents": width, "max_total_tokens": 10**9}


def stop(server: Server, model: Model) -> None:
    for width in (3, 128, 1000):
        model.reset()
        model.plays(lead=fan_out("sub", map(str, range(width))), sub=[{"faults": ["hang"]}])
        thread = server.thread()
        thread.start(**wide(width))
        model.await_requests("sub", width)
        began = time.time()
        thread.post("/cancel")
        last = max(request["end"] for request in model.await_requests("sub", width, outcome="disconnected"))
        print(f"{last - began:7.2f} s  Stop, until the last of {width} model connections is closed")


def restart(server: Server, model: Model) -> None:
    model.plays(lead=fan_out("sub", map(str, range(128))), sub=[say("done", gate="end")])
    thread = server.thread()
    run = thread.start(**wide(128))
    model.await_requests("sub", 128)
    with timed("SIGTERM with 128 running, until the process has ended"):
        server.process.terminate()
        server.process.wait()
    model.open("end")
    with timed("the next start, until all 128 and the lead are done"):
        server.start()
        thread.join(run)


def messages(server: Server, model: Model) -> None:
    model.plays(lead=[say("Some words in a line of text. " * 50)])
    thread = server.thread()
    with timed("100 messages and their answers, one after another, through the API"):
        for _ in range(100):
            thread.wait()


def files(server: Server, model: Model) -> None:
    thread = server.thread()
    table = "".join(f"{n},Zürich,{n * 7},some more words\n" for n in range(1_500_000)).encode()
    with timed(f"uploading {len(table) / 1e6:.0f} MB"):
        thread.upload(("table.csv", table))
    with timed("uploading 1,000 files of 5 KB"):
        thread.upload(*((f"{n}.txt", table[:5000]) for n in range(1000)))
    for what, made in {
        "read_file on the large one": call("read_file", path="uploads/table.csv"),
        "grep in the large one": call("grep", pattern="^1499999,", path="uploads/table.csv"),
        "grep in the 1,000": call("grep", pattern="needle", glob="*.txt"),
    }.items():
        _run(what, thread, model, calls(made))


def _run(what: str, thread: Thread, model: Model, *steps: dict[str, object]) -> None:
    model.plays(lead=[*steps, say("Done.")])
    with timed(what):
        thread.answer(**wide(128))
    assert all(result["status"] == "success" for result in thread.messages("tool"))


def shell(server: Server, model: Model) -> None:
    thread = server.thread()
    _run("the server's first command", thread, model, calls(bash("true")))
    _run("20 commands, one after another", thread, model, *(calls(bash(f"echo {n}")) for n in range(20)))
    _run("a command that prints 50 MB", thread, model, calls(bash("seq 6400000")))
    model.plays(sub=[calls(bash("echo 1 > <tag>.txt")), say("Wrote <tag>.txt.")])
    _run("128 subagents with a command each", thread, model, fan_out("sub", map(str, range(128)))[0])
    _run("a command that makes 20,000 files", thread, model, calls(bash("mkdir a; cd a; seq 20000 | xargs touch")))
    _run("the next command", thread, model, calls(bash("true")))


def documents(server: Server, model: Model) -> None:
    thread = server.thread()
    rows = [[n, "Zürich", n * 0.7, "some more words"] for n in range(50_000)]
    files = {"small.pdf": samples.pdf(["Hello"]), "large.pdf": samples.pdf(["A line of words\n" * 40] * 500)}
    for path in thread.upload(*files.items(), ("large.xlsx", samples.xlsx({"Sheet": rows}))):
        _run(f"read_file on {path}", thread, model, calls(read(path)))
    _run("its next part", thread, model, calls(read(path, offset=40_000)))


def web(server: Server, model: Model) -> None:
    thread = server.thread()
    with Site(address="127.0.0.2") as site:
        for count in (10, 20, 40_000):
            links = "".join(f"<p>Words about <a href='/{n}'>thing {n}</a>, and more.</p>" for n in range(count))
            _run(
                f"web_fetch of {len(links):,} bytes", thread, model, calls(call("web_fetch", url=site.page("/", links)))
            )
        model.plays(lead=[say(" ".join(f"[{n}]({site.url}/{n})" for n in range(300)))])
        with timed("an answer with 300 links to check"):
            thread.answer()


def run_trials(*trials: Callable[[Server, Model], None]) -> None:
    """Those named on the command line, or all, each with a server of its own."""
    for trial in (each for each in trials if each.__name__ in (sys.argv[1:] or [each.__name__])):
        with contextlib.ExitStack() as stack:
            folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
            model = stack.enter_context(contextlib.closing(Model(folders[0])))
            server = stack.enter_context(
                contextlib.closing(Server(folders[1], 'private_hosts = ["127.0.0.2"]', **model.variables))
            )
            server.thread().answer()  # warms it up
            trial(server, model)


if __name__ == "__main__":
    run_trials(stop, restart, messages, files, shell, documents, web)
