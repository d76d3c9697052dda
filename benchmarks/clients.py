"""Times the other ways in and out: the command line, remote subagents, the API's history, and Anthropic's wire.

.venv/bin/python -m benchmarks.clients [NAME ...]
"""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.interfaces import run_trials, timed, wide
from tests.support import anthropic_wire
from tests.support.canned import Canned
from tests.support.plays import calls, fan_out, say, task
from tests.support.processes import KEY, LEADHAND, Model, Server, clean_environment
from tests.support.remotes import remote_role

TOKENS = 400


@contextlib.contextmanager
def another_server(config: str = "", **variables: str) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Server(Path(folder), config, **variables)) as server,
    ):
        yield server


def command_line(server: Server, model: Model) -> None:
    environment = clean_environment(**model.variables, LEADHAND_API_KEY=KEY)
    for width in (3, 128):
        model.plays(lead=fan_out("sub", map(str, range(width))), sub=[say("end", tokens=TOKENS)])
        limits = [f"--max-{name}-subagents={width}" for name in ("concurrent", "total")]
        for place in (["--url", server.url], ["--data-dir", server.folder / "own"]):
            with timed(f"leadhand run {place[0]}, {width} subagents"):
                command = [LEADHAND, "run", "[[play:lead]]", *limits, *place]
                subprocess.run(command, env=environment, capture_output=True, check=True)


def remote(server: Server, model: Model) -> None:
    with another_server(remote_role("far", server), **model.variables) as home:
        for width in (1, 3, 128):  # the first warms it up
            for role in ("general-purpose", "far"):
                made = (task("sub", str(tag), subagent_type=role) for tag in range(width))
                model.plays(lead=[calls(*made), say("Done.")], sub=[say("end", tokens=TOKENS)])
                with timed(f"{width} subagents of type {role}"):
                    (thread := home.thread()).answer(**wide(width))
                assert set(thread.statuses()) == {"completed"}


def history(server: Server, model: Model) -> None:
    model.plays(lead=[say("Some words in a line of text. " * 50)])
    for count in (5, 250):
        thread = server.thread()
        for _ in range(count):
            thread.wait()
        with timed(f"the state of {2 * count} messages"):
            thread.get("/state")
        with timed("their last ten checkpoints"):
            thread.post("/history").raise_for_status()


def anthropic(server: Server, model: Model) -> None:
    def reply(body: dict[str, object]) -> list[object]:
        messages = json.dumps(body["messages"])
        if "[[lead]]" in messages and "tool_result" not in messages:
            events = anthropic_wire.reply(calls=[("task", {"description": "Part", "prompt": "Go"})] * width)
        else:
            events = anthropic_wire.reply(*["word "] * (1 if "[[lead]]" in messages else TOKENS))
        return ["".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode()]

    with contextlib.closing(Canned()) as api, another_server(ANTHROPIC_API_KEY="x", ANTHROPIC_BASE_URL=api.url) as own:
        api.rule = reply
        for width in (1, 1, 3, 128):  # the first loads the SDK
            with timed(f"{width} subagents of {TOKENS} tokens on Anthropic's wire"):
                (thread := own.thread()).answer("[[lead]]", **wide(width))
            assert thread.statuses() == ["completed"] * width


if __name__ == "__main__":
    run_trials(command_line, remote, history, anthropic)
