"""HTTP requests over a Network, on one event loop."""

import asyncio
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from leadhand.errors import InvalidInput
from leadhand.text import clip, well_formed
from leadhand.web.addresses import web_url
from leadhand.web.network import MAX_HEAD_BYTES, Network, credentials
from leadhand.web.results import Page, WebError

MAX_MEGABYTES = 50
MAX_REDIRECTS = 10
TIMEOUT_SECONDS = 60
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Leadhand/0.1)",
    "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
    "Accept-Language": "en,*;q=0.5",
}


class _Connector(aiohttp.BaseConnector):
    def __init__(self, network: Network) -> None:
        super().__init__(limit=0)
        self._network = network

    async def _create_connection(self, req: aiohttp.ClientRequest, *_: Any, **__: Any) -> ResponseHandler:
        tls: dict[str, Any] = {}
        if req.is_ssl():  # the first use reads every trusted certificate from disk
            tls = {"ssl": await asyncio.to_thread(lambda: self._network.tls), "server_hostname": req.host.rstrip(".")}
        connection = await self._network.connect(req.url)
        return (await self._loop.create_connection(self._factory, sock=connection, **tls))[1]


class Session:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._client = aiohttp.ClientSession(
            connector=_Connector(network),
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            max_field_size=MAX_HEAD_BYTES,  # content security policies outgrow the default
        )

    async def close(self) -> None:
        await self._client.close()

    async def ask(self, method: str, url: URL, **options: Any) -> tuple[aiohttp.ClientResponse, bytes]:
        """One request. A redirect is not followed, because the headers may hold a key."""
        try:
            async with await self._send(method, url, **options) as response:
                return response, await _body(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _broken(url.origin(), error) from error

    async def fetch(self, address: str) -> Page:
        url = web_url(address)
        cookies = aiohttp.CookieJar(unsafe=True, quote_cookie=False)  # some sites redirect until theirs comes back
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for _ in range(MAX_REDIRECTS + 1):
                    sent = "; ".join(f"{name}={c.value}" for name, c in cookies.filter_cookies(url).items())
                    async with await self._send("GET", url, headers={"Cookie": sent} if sent else {}) as response:
                        if response.status not in _REDIRECTS or "Location" not in response.headers:
                            return await _page(response)
                        cookies.update_cookies(response.cookies, url)
                        url = web_url(response.headers["Location"], str(url))
        except InvalidInput as error:
            raise WebError(f"{_shown(url)} redirects, but {error}") from error
        except TimeoutError as error:
            raise WebError(f"{_shown(url)} did not arrive in {TIMEOUT_SECONDS} seconds.") from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _broken(url, error) from error
        raise WebError(f"{_shown(web_url(address))} redirects more than {MAX_REDIRECTS} times.")

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str] | None = None, **options: Any
    ) -> aiohttp.ClientResponse:
        proxy = self._network.forwarder(url)
        headers = {**(headers or {}), **credentials(proxy)}
        return await self._client.request(
            method, url, headers=headers, proxy=proxy and proxy.origin(), allow_redirects=False, **options
        )


async def _page(response: aiohttp.ClientResponse) -> Page:
    url = response.url
    if response.status >= 300:
        status = f"{response.status} {clip(well_formed(response.reason or ''), 60)}".strip()
        raise WebError(f"{_shown(url)} answered HTTP {status}.")
    offered = response.content_disposition and response.content_disposition.filename
    name = (offered or url.path).replace("\\", "/").rstrip("/").rpartition("/")[2]
    name = "".join(filter(str.isprintable, name)).strip(". ") or str(url.host)
    media_type = well_formed(response.headers.get("Content-Type", "application/octet-stream"))
    return Page(str(url), await _body(response), media_type, name)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    pieces: list[bytes] = []
    size, limit = 0, MAX_MEGABYTES * 2**20
    while max(size, response.content_length or 0) <= limit:
        if not (piece := await response.content.readany()):
            return b"".join(pieces)
        pieces.append(piece)
        size += len(piece)
        await asyncio.sleep(0)  # decompression yields piece after piece without waiting for the network
    raise WebError(f"{_shown(response.url)} is larger than the limit of {MAX_MEGABYTES} MB.")


def _shown(url: URL) -> str:
    return clip(str(url.with_user(None)), 500)


def _broken(url: URL, error: Exception) -> WebError:
    cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
    return WebError(f"Cannot read {_shown(url)}: {clip(' '.join(cause.split()), 300) or type(error).__name__}")
