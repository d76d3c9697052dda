"""The web as the rest of Leadhand sees it. The HTTP libraries are loaded at first use."""

import asyncio
import socket
import threading
from typing import TYPE_CHECKING

from leadhand.settings import Settings
from leadhand.web.addresses import Rule, web_url
from leadhand.web.network import Network
from leadhand.web.results import AddressRefused, Hit, Page, Visits, WebError
from leadhand.web.search import Search

if TYPE_CHECKING:
    from leadhand.web.session import Session

__all__ = ["AddressRefused", "Hit", "Page", "Visits", "Web", "WebError"]
MAX_RELAYED_CONNECTIONS = 384  # each takes two of the process's files, of which there are often only 1,024


class Web:
    """One for the process, to be used from any event loop."""

    def __init__(self, settings: Settings) -> None:
        self._checked, self._trusted = Network(Rule(settings.private_hosts)), Network(None)
        self._search = Search(settings.search_provider)
        self.search_provider = self._search.provider
        self._sessions: dict[tuple[asyncio.AbstractEventLoop, Network], Session] = {}
        self._relay_places = threading.Semaphore(MAX_RELAYED_CONNECTIONS)

    async def fetch(self, url: str) -> Page:
        return await self._session(self._checked).fetch(url)

    async def check(self, url: str) -> None:
        await self._checked.check(web_url(url))

    async def post(self, url: str, body: bytes, headers: dict[str, str]) -> int:
        """The status of the answer."""
        response, _ = await self._session(self._checked).ask("POST", web_url(url), data=body, headers=headers)
        return response.status

    async def search(self, query: str) -> list[Hit]:
        """An empty list means that the service searched and found nothing. Any failure is an error."""
        return await self._search.find(self._session(self._trusted), query)

    async def relay(self, listener: socket.socket, visits: Visits) -> None:
        """Serves an HTTP proxy until cancelled. The listener stays the caller's to close."""
        from leadhand.web.relay import Relay

        await Relay(self._checked, visits, self._relay_places).serve(listener)

    async def close_on_this_loop(self) -> None:
        for network in (self._checked, self._trusted):
            if session := self._sessions.pop((asyncio.get_running_loop(), network), None):
                await session.close()

    def _session(self, network: Network) -> "Session":
        from leadhand.web.session import Session

        if (key := (asyncio.get_running_loop(), network)) not in self._sessions:
            self._sessions[key] = Session(network)
        return self._sessions[key]
