"""One request from the command line: progress on standard error, the answer on standard output."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import stat
import sys
import threading
from concurrent.futures import Future
from typing import Any

from leadhand.events import Json
from leadhand.library import Event, Leadhand, Result, RunFailed
from leadhand.state.reports import arguments_in_full
from leadhand.terminal.progress import Lines, plain

EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 1, "waiting": 3, "partial": 4}
SIGPIPE = 13  # Windows has no name for it


class Session(logging.Handler):
    """Takes over the process's signals, and its log, whose lines may quote a model and must not tear the tree."""

    def __init__(self, as_json: bool) -> None:
        super().__init__(logging.WARNING)
        self._as_json, self._output, self._view = as_json, sys.stdout, Lines()
        self._task: asyncio.Task[Any] | None = None
        self._signal = 0
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
                signal.signal(number, self._stop)
        if sys.stderr.isatty() and not as_json and os.environ.get("TERM") != "dumb":
            from leadhand.terminal.tree import Tree

            self._view = Tree()

    def emit(self, record: logging.LogRecord) -> None:
        self._view.say(self.format(record))

    async def run(self, lead: Leadhand, **arguments: Any) -> int:
        """Returns the exit code."""
        self._task = asyncio.current_task()
        if sys.platform != "win32" and stat.S_ISFIFO(os.fstat(self._output.fileno()).st_mode):
            # A pipe's writing end turns readable when its reader has gone.
            asyncio.get_running_loop().add_reader(self._output, self._output_closed)
        on_event = self._print_event if self._as_json else self._view.show
        with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as stack:  # a user's tool may print
            stack.callback(self._view.stop)
            try:
                result = await lead.arun(on_event=on_event, on_question=self._ask, **arguments)
            except RunFailed as failure:
                result = failure.result
            except asyncio.CancelledError:
                self._view.say("Interrupted.")
                return 128 + self._signal
            self._view.stop(keep=True)
        if self._as_json:
            self._print_event(Event("result", vars(result)))
        else:
            self._report(result)
        return EXIT_CODES[result.status]

    def _print_event(self, event: Event) -> None:
        print(json.dumps(event._asdict()), file=self._output, flush=True)

    def _report(self, result: Result) -> None:
        for question in result.questions:
            flags = f"--thread {result.thread_id} --question {question['id']} --answer TEXT"
            self._view.say(f"{_in_full(question)}\nTo answer: {flags}")
        if not result.questions:
            self._view.say(f"To go on: --thread {result.thread_id}")
        if result.answer:
            print(plain(result.answer), flush=True)

    async def _ask(self, question: Json) -> str | None:
        """Ask until the answer is usable. Gives nothing when there is no more input to read."""
        if not sys.stdin or not sys.stdin.isatty():
            return None
        self._view.stop(keep=True)
        prompt = _in_full(question)
        while True:
            print(plain(f"{prompt}\n> "), end="", file=sys.stderr, flush=True)
            if not (line := await _read_line()):
                return None
            if (answer := line.strip()) and (question["kind"] == "question" or answer in _choices(question)):
                return answer
            prompt = f"Answer with: {' / '.join(_choices(question)) or 'any text'}"

    def _stop(self, number: int, _: object = None) -> None:
        """While starting there is nothing to cancel, and an import could swallow a KeyboardInterrupt."""
        if not self._task or (self._signal and number == signal.SIGINT):
            os.write(2, b"\x1b[?25h\n" * os.isatty(2))  # the cursor, which the tree hides
            os._exit(128 + number)
        if not self._signal and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        self._signal = self._signal or number

    def _output_closed(self) -> None:
        asyncio.get_running_loop().remove_reader(self._output)
        self._stop(SIGPIPE)


def _choices(question: Json) -> list[str]:
    return ["approve", "drop"] if question["kind"] == "review" else question["options"]


def _in_full(question: Json) -> str:
    facts = arguments_in_full({"brief": question["brief"]} if question["brief"] else question["args"])
    return "\n".join(filter(None, [question["tool"], facts, f"{question['text']} {' / '.join(_choices(question))}"]))


async def _read_line() -> str:
    """In a daemon thread, so that Ctrl-C neither goes unheard nor leaves the process waiting for a line."""
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(sys.stdin.fileno(), 65536)), daemon=True).start()
    return (await asyncio.wrap_future(line)).decode(errors="replace")
