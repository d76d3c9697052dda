"""The real gateway in this process. Requests are handed to it as calls, so nothing listens."""

import contextlib
import secrets
from collections.abc import Iterable, Iterator

import filelock
import httpx2

from leadhand.app import open_leadhand
from leadhand.errors import SetupError
from leadhand.gateway.api.streams import conversation_stream
from leadhand.gateway.server import make_gateway
from leadhand.gateway.services import Services
from leadhand.library.connection import Address
from leadhand.settings import Settings


class _Transport(httpx2.ASGITransport):
    def __init__(self, services: Services, key: str) -> None:
        super().__init__(make_gateway(services, key))
        self._manager = services.manager

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """ASGITransport waits for a response to end, which the event stream never does."""
        match request.url.path.split("/"):
            case ["", "api", "threads", thread, "events"]:
                events = conversation_stream(await self._manager.subscribe(thread), None)
                return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=events)
        return await super().handle_async_request(request)


@contextlib.contextmanager
def open_locally(settings: Settings | None, tools: Iterable[object]) -> Iterator[Address]:
    try:
        with open_leadhand(settings, tools) as services:
            key = secrets.token_urlsafe()
            yield Address("http://localhost", key, _Transport(services, key))
    except SetupError as error:
        if isinstance(error.__context__, filelock.Timeout):
            raise SetupError(f"{error} If it is a server, give its address with --url, or url= in Python.") from None
        raise
