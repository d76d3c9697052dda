"""Runs the requests in local_model.toml on a real local model, through the HTTP API, and prints scores and times.

    .venv/bin/python -m benchmarks.local_model [--model local:OWNER/NAME]

It needs the test dependencies, which `make test` installs. The first run downloads the model.
"""

import argparse
import contextlib
import re
import statistics
import sys
import tempfile
import textwrap
import time
import tomllib
from pathlib import Path
from typing import Any

from tests.support.client import Thread
from tests.support.processes import Server

LONGEST_WAIT_SECONDS = 3600


def outcome_of(thread: Thread, request: dict[str, Any]) -> str:
    """The text that the checks apply to: the answer, or the file that was asked for."""
    if files := request.get("files"):
        thread.upload(*files.items())
    values = thread.wait(request["text"])
    if "saved" in request:
        saved = thread.file(request["saved"])
        return str(saved.text) if saved.is_success else ""
    return str(values["messages"][-1]["content"]) if "messages" in values else ""


def faults_in(outcome: str, subagents: int, request: dict[str, Any]) -> list[str]:
    fewest, most = request["subagents"]
    faults = [f"lacks {each}" for each in request["must"] if not re.search(each, outcome, re.IGNORECASE)]
    faults += [f"has {each}" for each in request.get("must_not", []) if re.search(each, outcome, re.IGNORECASE)]
    return faults if fewest <= subagents <= most else [*faults, f"used {subagents} subagents"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores a local model on ten requests.")
    parser.add_argument("--model", help="default: the local model chosen for this machine")
    model = parser.parse_args().model
    requests = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["requests"]
    passed, times = 0, []
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Server(Path(folder), LEADHAND_MODEL=model)) as server,
    ):
        server.http.timeout = LONGEST_WAIT_SECONDS
        if "messages" not in (warm_up := server.thread().wait("Hello.")):  # keeps loading out of the times
            sys.exit(f"The model did not start: {warm_up}")
        for request in requests:
            thread, began = server.thread(), time.monotonic()
            outcome = outcome_of(thread, request)
            times.append(time.monotonic() - began)
            subagents = len(thread.tasks())
            faults = faults_in(outcome, subagents, request)
            passed += not faults
            print(f"{request['name']}: {'; '.join(faults) or 'passed'} ({subagents} subagents, {times[-1]:.0f} s)")
            print(textwrap.indent(outcome.strip(), "    "), flush=True)
    print(f"{passed} of {len(requests)} passed. Median {statistics.median(times):.0f} s, total {sum(times):.0f} s.")


if __name__ == "__main__":
    main()
