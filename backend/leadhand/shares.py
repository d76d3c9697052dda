"""A number of places, shared fairly by conversations that may be on different event loops."""

import asyncio
import contextlib
import threading
from collections import Counter
from collections.abc import AsyncIterator
from concurrent.futures import Future


class Shares:
    """A free place goes to the waiting conversation that holds the fewest."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()
        self._waiting: dict[Future[None], str] = {}

    @contextlib.asynccontextmanager
    async def held(self, owner: str) -> AsyncIterator[None]:
        place: Future[None] = Future()
        place.set_running_or_notify_cancel()  # so that only `_hand_out` settles it
        with self._lock:
            self._waiting[place] = owner
            self._hand_out()
        try:
            if not place.done():
                await asyncio.wrap_future(place)
            yield
        finally:
            with self._lock:
                if self._waiting.pop(place, None) is None:
                    self._held -= Counter([owner])
                self._hand_out()

    def load(self) -> tuple[int, int]:
        """How many places are held, and how many are waited for."""
        with self._lock:
            return self._held.total(), len(self._waiting)

    def _hand_out(self) -> None:
        while self._waiting and self._held.total() < self._places:
            place = min(self._waiting, key=lambda each: self._held[self._waiting[each]])
            self._held[self._waiting.pop(place)] += 1
            place.set_result(None)
