"""A local model as the rest of the app sees it."""

import asyncio
import threading
from pathlib import Path
from typing import Any

from leadhand.models.local.catalog import DOWNLOAD_BYTES, is_compact
from leadhand.models.local.process import Endpoint, ModelProcess
from leadhand.models.local.source import OnProgress, parse_source


class LocalModel:
    """Safe to share between threads and their event loops. Constructing one touches no network."""

    def __init__(self, source: str, folder: Path, context_tokens: int | None) -> None:
        self._source = parse_source(source, folder)
        self.name = self._source.name
        self.compact = is_compact(self._source)
        self.context_tokens = context_tokens or (8192 if self.compact else 32768)
        self.download_bytes: int | None = DOWNLOAD_BYTES.get(source)
        self.request_options: dict[str, Any] = {"parallel_tool_calls": True}
        if self.compact:
            # At a few tokens a second, thinking aloud or a reply that repeats itself would take many minutes.
            self.request_options |= {
                "temperature": 0,
                "max_tokens": min(1024, self.context_tokens // 4),
                "chat_template_kwargs": {"enable_thinking": False},
            }
        self._arguments = [source, str(folder), str(self.context_tokens)]
        self._lock = threading.Lock()
        self._process: ModelProcess | None = None

    def is_downloaded(self) -> bool:
        return self._source.path.is_file()

    async def endpoint(self, on_progress: OnProgress) -> Endpoint:
        """Download, convert and start the model, unless that is done or under way. Raises LocalModelError.

        `on_progress` is called from another thread. Cancelling the last waiter stops the work.
        """
        with self._lock:
            if self._process is None or not self._process.is_usable():
                self._process = ModelProcess(self.name, self._arguments)
            process = self._process
            if process.ready.done():
                return process.ready.result()
            process.add_waiter(on_progress)
        try:
            return await asyncio.wrap_future(process.ready)
        finally:
            with self._lock:
                process.remove_waiter(on_progress)

    def close(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.end()
