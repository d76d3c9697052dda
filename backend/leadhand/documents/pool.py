"""A few warm converter processes, so that no file can crash, stall or bloat the server. See child.py for their side."""

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor

from leadhand.documents.source import Picture, Treatment, Unreadable

Outcome = str | Picture | Unreadable

_ADVICE = "Try a part of it with Python in the shell."
_STOPPING = "was not read, because Leadhand is stopping."


class Failed(Unreadable):
    """No verdict on the file came back, so another try may go better."""


class Pool:
    def __init__(self, size: int = 3, seconds: float = 120, megabytes: int = 2000, idle_seconds: float = 120) -> None:
        self._seconds, self._megabytes, self._idle_seconds = seconds, megabytes, idle_seconds
        self._threads = ThreadPoolExecutor(size, "documents")
        self._lock = threading.Lock()
        self._idle: dict[_Child, threading.Timer] = {}
        self._jobs: set[Future[Outcome]] = set()
        self._closed = False

    def submit(self, data: bytes, treatment: Treatment) -> Future[Outcome]:
        """The future can be cancelled at any time, which ends the work."""
        job: Future[Outcome] = Future()
        with self._lock:
            if self._closed:
                _settle(job, Failed(_STOPPING))
                return job
            self._jobs.add(job)
            job.add_done_callback(self._jobs.discard)
            self._threads.submit(self._run, job, data, treatment)
        return job

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for job in self._jobs.copy():
            _settle(job, Failed(_STOPPING))
        self._threads.shutdown()
        for child in self._idle.copy():
            self._retire(child)

    def _run(self, job: Future[Outcome], data: bytes, treatment: Treatment) -> None:
        if job.done():
            return
        try:
            child = self._take()
        except OSError as error:
            _settle(job, Failed(f"was not read, because no converter could start: {error}"))
            return
        # Whatever settles the job early (cancellation, the time limit, closing) thereby ends the child.
        claim = threading.Lock()  # whoever takes it first decides whether the child lives

        def interrupt(_: Future[Outcome]) -> None:
            if claim.acquire(blocking=False):
                child.process.kill()

        job.add_done_callback(interrupt)
        too_slow = Failed(f"took more than {self._seconds:g} seconds to convert. {_ADVICE}")
        deadline = _after(self._seconds, lambda: _settle(job, too_slow))
        outcome = child.convert(data, treatment)
        deadline.cancel()
        if claim.acquire(blocking=False) and outcome is not None:
            with self._lock:
                self._idle[child] = _after(self._idle_seconds, lambda: self._retire(child))
        else:
            child.end()
        if outcome is None:
            outcome = Failed(f"is damaged, or needs more than {self._megabytes} MB of memory to convert. {_ADVICE}")
        _settle(job, outcome)

    def _take(self) -> "_Child":
        with self._lock:
            while self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
                if child.process.poll() is None:
                    return child
                child.end()
        return _Child(self._megabytes)

    def _retire(self, child: "_Child") -> None:
        with self._lock:
            if timer := self._idle.pop(child, None):
                timer.cancel()
                child.end()


class _Child:
    def __init__(self, megabytes: int) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "leadhand.documents.child", str(megabytes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # converters are talkative about odd files
            start_new_session=True,  # Ctrl-C is for the app, which then ends the child in good order
        )

    def convert(self, data: bytes, treatment: Treatment) -> Outcome | None:
        """None if the child died."""
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((data, treatment), self.process.stdin)
            self.process.stdin.flush()
            outcome: Outcome = pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return outcome

    def end(self) -> None:
        with contextlib.suppress(OSError), self.process:  # closes the pipes, which may be broken, and waits
            self.process.kill()
        self.process.wait()


def _settle(job: Future[Outcome], outcome: Outcome) -> None:
    with contextlib.suppress(InvalidStateError):
        job.set_result(outcome)


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
