"""Kills the server with SIGKILL at random moments of a rich scripted run, and checks every conversation's log.

    .venv/bin/python -m benchmarks.kills [--kills 200] [--seed 1]

It needs the test dependencies, which `make test` installs.
"""

import argparse
import contextlib
import random
import tempfile
import time
from pathlib import Path

from tests.support import rich_run
from tests.support.client import Thread
from tests.support.forking import Forked
from tests.support.processes import Model, Server

KILLS_PER_CONVERSATION = 2
LONGEST_LIFE_SECONDS = 1.5


def run_for(thread: Thread, seconds: float) -> bool:
    """Let the conversation run, answering its question. Returns whether it finished in time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        is_active = bool({"queued", "running", "waiting"} & set(thread.statuses()))
        state = thread.get()
        if state["interrupts"]:
            thread.post("/runs", {"command": {"resume": "Yes"}}).raise_for_status()
        elif not is_active and state["status"] != "busy" and len(thread.tasks()) == 8:
            return set(thread.statuses()) == {"completed"} and thread.get()["status"] == "idle"
        time.sleep(max(0, min(0.03, deadline - time.monotonic())))
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance, kills, conversations, unknown = random.Random(options.seed), 0, 0, 0
    Server.launch = Forked
    with contextlib.ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        model = stack.enter_context(contextlib.closing(Model(folders[0])))
        server = stack.enter_context(contextlib.closing(Server(folders[1], **model.variables)))
        while kills < options.kills:
            model.reset()
            model.plays(**rich_run.plays(pace=0.01))
            thread = server.thread()
            thread.start(max_concurrent_subagents=2)
            for _ in range(min(KILLS_PER_CONVERSATION, options.kills - kills)):
                if run_for(thread, chance.uniform(0, LONGEST_LIFE_SECONDS)):
                    break  # a kill with nothing in hand would prove nothing
                server.restart()
                kills += 1
            assert run_for(thread, 60), f"conversation {thread.id} never finished"
            events = rich_run.stored_events(server.data, thread.id)
            unknown += rich_run.check_rich_run(events, server.data / "workspaces" / thread.id)
            assert not model.requests(outcome="unpaired")
            conversations += 1
    print(f"{kills} kills in {conversations} conversations, all of which ended right.")
    print(f"{unknown} writes were reported to the model as of unknown outcome. None was repeated.")


if __name__ == "__main__":
    main()
