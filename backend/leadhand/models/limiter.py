"""How many calls one provider gets at a time. All event loops share it."""

import asyncio
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar

from leadhand.models.failures import Throttled

CALM_SECONDS = 5  # after a pause, before the limit grows again
conversation: ContextVar[str] = ContextVar("conversation", default="")  # on whose behalf this task calls models


class Limiter:
    """A refusal pauses everyone and lowers the limit to the calls still being served. Each success raises it by one."""

    def __init__(self, ceiling: int, retries: int) -> None:
        self._ceiling = self._limit = ceiling
        self._retries = retries
        self._lock = threading.Lock()
        self._running: Counter[str] = Counter()  # by model
        self._strikes: Counter[str] = Counter()  # refusals in a row while the model was serving none of our calls
        self._waiting: dict[str, deque[tuple[str, Future[None]]]] = {}  # by conversation, in order of turn
        self._resume_at = 0.0
        self._timer: threading.Timer | None = None

    async def enter(self, model: str, on_wait: Callable[[], None]) -> bool:
        """Take a place, to be given back with `leave` or `back_off`, and say whether that took a wait.

        Raises if the model is given up meanwhile.
        """
        with self._lock:
            if not self._waiting and time.monotonic() >= self._resume_at:
                if not (running := self._running.total()):
                    self._limit = self._ceiling
                    self._strikes.clear()
                if running < self._limit:
                    self._running[model] += 1
                    return False
            ticket: Future[None] = Future()
            self._waiting.setdefault(conversation.get(), deque()).append((model, ticket))
            self._admit()
        try:
            on_wait()
            await asyncio.wrap_future(ticket)
        except BaseException:
            if not ticket.cancel() and not ticket.exception():  # cancelled just as its turn came
                self.leave(model, served=False)
            raise
        return True

    def load(self) -> tuple[int, int]:
        """How many calls are running, and how many waiting."""
        with self._lock:
            return self._running.total(), sum(not each.done() for queue in self._waiting.values() for _, each in queue)

    def leave(self, model: str, served: bool) -> None:
        with self._lock:
            self._running[model] -= 1
            if served:
                self._strikes.pop(model, None)
                if time.monotonic() > self._resume_at + CALM_SECONDS:
                    self._limit = min(self._ceiling, self._limit + 1)
            self._admit()

    def back_off(self, model: str, error: Throttled) -> float | None:
        """Leave after a refusal. Returns the length of the pause, or None if the model's retries are used up.

        Waiting calls share those retries: a hundred of them give up after as many tries as one would.
        """
        with self._lock:
            self._running[model] -= 1
            self._strikes[model] += not self._running[model]
            if gives_up := self._strikes[model] > self._retries:
                self._turn_away(model, error)
            self._limit = self._ceiling if gives_up else max(1, min(self._limit, self._running.total()))
            pause = error.retry_after if gives_up else error.wait_before_retry(max(1, self._strikes[model]))
            self._resume_at = max(self._resume_at, time.monotonic() + pause)
            self._admit()
            return None if gives_up else pause

    def _turn_away(self, model: str, error: Throttled) -> None:
        del self._strikes[model]
        for queue in self._waiting.values():
            for wanted, ticket in queue:
                if wanted == model and not ticket.done() and ticket.set_running_or_notify_cancel():
                    ticket.set_exception(Throttled(str(error), retryable=True))

    def _admit(self) -> None:
        if self._waiting and (pause := self._resume_at - time.monotonic()) > 0:
            if not self._timer:  # a thread, since any one loop may close before the pause ends
                self._timer = threading.Timer(pause, self._resume)
                self._timer.daemon = True
                self._timer.start()
            return
        while self._waiting and self._running.total() < self._limit:
            queue = self._waiting.pop(whose := next(iter(self._waiting)))
            model, ticket = queue.popleft()
            if queue:
                self._waiting[whose] = queue
            if not ticket.done() and ticket.set_running_or_notify_cancel():
                self._running[model] += 1
                ticket.set_result(None)

    def _resume(self) -> None:
        with self._lock:
            self._timer = None
            self._admit()
