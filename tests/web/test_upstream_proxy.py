import asyncio
import contextlib
import socket

import httpx
import pytest

from leadhand.web.client import AddressRefused, Visits, WebError

PASSWORD = "Proxy-Authorization: Basic bWU6cEBzcw=="


class Upstream:
    """An operator's proxy, which sends everything to one site."""

    def __init__(self):
        self.heads, self.site, self.refuses = [], None, False

    async def attend(self, reader, writer):
        self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        if self.refuses or not head.startswith("CONNECT"):
            writer.write(b"HTTP/1.1 %d X\r\nContent-Length: 9\r\n\r\nforwarded" % (403 if self.refuses else 200))
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.site.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await asyncio.gather(self.copy(reader, far_writer), self.copy(far_reader, writer))

    async def copy(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)


@pytest.fixture
def upstream(run, environment, names):
    names["site.test"], upstream = ["127.0.0.1"], Upstream()
    with contextlib.closing(run(asyncio.start_server(upstream.attend, "127.0.0.1", 0))) as server:
        url = f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        environment(HTTP_PROXY=url, HTTPS_PROXY=url)
        yield upstream


@pytest.fixture(params=["fetch", "relay"])
def get(request, run):
    async def fetch(web, url):
        return (await web.fetch(url)).data

    async def relay(web, url):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            task = asyncio.create_task(web.relay(listener, Visits()))
            async with httpx.AsyncClient(proxy=f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                response = await client.get(url)
            task.cancel()
            await asyncio.wait([task])
        if response.is_error:
            raise {403: AddressRefused, 502: WebError}[response.status_code](response.text)
        return response.content

    return lambda web, url: run({"fetch": fetch, "relay": relay}[request.param](web, url))


@pytest.mark.parametrize("kind", ["site", "secure_site"])
def test_the_proxy_is_given_the_checked_address(get, web, upstream, request, kind):
    site = upstream.site = request.getfixturevalue(kind)
    assert get(web(site.host), site.page("/", "far").replace("127.0.0.1", "site.test")) == b"far"
    assert upstream.heads[0].startswith(f"CONNECT {site.host} ") and PASSWORD in upstream.heads[0]
    assert site.requests[0].headers["Host"] == f"site.test:{site.port}"
    assert not site.requests[0].headers["Proxy-Authorization"]


@pytest.mark.parametrize("entries", [[], ["@proxy"]])
def test_the_rule_holds_behind_a_proxy(get, web, upstream, site, entries):
    with pytest.raises(AddressRefused, match="loopback"):
        get(web(*entries), f"http://site.test:{site.port}/")
    assert not upstream.heads


@pytest.mark.parametrize("entry", ["@proxy", "unknown.test"])
def test_a_name_that_only_the_proxy_knows_needs_consent(get, web, upstream, entry):
    with pytest.raises(WebError, match=r"cannot be checked.*@proxy"):
        get(web(), "http://unknown.test/a")
    assert get(web(entry), "http://unknown.test/a") == b"forwarded"
    [head] = upstream.heads
    assert head.startswith("GET http://unknown.test/a ") and PASSWORD in head


def test_no_proxy_is_honoured(get, web, upstream, site, environment):
    environment(NO_PROXY="example.test,.test")
    assert get(web(site.host), site.page("/", "near").replace("127.0.0.1", "site.test")) == b"near"
    assert not upstream.heads


def test_a_refusal_by_the_proxy_is_told_without_its_password(get, web, upstream, site):
    upstream.refuses = True
    with pytest.raises(WebError, match=r"The proxy at http://127.0.0.1:\d+ answered 403 for site.test"):
        get(web(site.host), f"http://site.test:{site.port}/")


def test_an_unsupported_proxy_is_not_skipped(get, web, upstream, site, environment):
    environment(HTTP_PROXY=f"socks5://{site.host}")
    with pytest.raises(WebError, match="HTTP_PROXY must have the form"):
        get(web(site.host), f"http://site.test:{site.port}/")
