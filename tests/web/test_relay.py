import asyncio
import contextlib
import os
import socket
import ssl

import httpx
import pytest

from leadhand.subagents.executor import new_event_loop
from leadhand.web import client as client_module
from leadhand.web.client import Visits
from tests.support.sites import Reply


@pytest.fixture(params=[asyncio.new_event_loop, new_event_loop], ids=["asyncio", "agents' loop"])
def runner(request):
    with asyncio.Runner(loop_factory=request.param) as runner:
        yield runner


class Proxy:
    def __init__(self, web, loop):
        self.listener, self.visits = socket.create_server(("127.0.0.1", 0), backlog=512), Visits()
        self.address = self.listener.getsockname()
        self.task = loop.create_task(web.relay(self.listener, self.visits))

    def client(self, **options):
        return httpx.AsyncClient(proxy=f"http://127.0.0.1:{self.address[1]}", trust_env=False, timeout=20, **options)

    async def open(self, text):
        reader, writer = await asyncio.open_connection(*self.address)
        writer.write(text.encode())
        return reader, writer

    async def exchange(self, text):
        reader, writer = await self.open(text)
        with contextlib.closing(writer):
            return (await reader.read()).decode()

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        self.listener.close()


@pytest.fixture
def relay(web, runner, caplog):
    with contextlib.ExitStack() as stack:

        def start(*private_hosts):
            proxy = Proxy(web(*private_hosts), runner.get_loop())
            stack.callback(lambda: runner.run(proxy.stop()))
            return proxy

        yield start
    assert not [record for record in caplog.get_records("call") if record.name == "asyncio"]


def get(url, method="GET", more=""):
    return f"{method} {url} HTTP/1.1\r\nHost: elsewhere.test\r\n{more}\r\n"


def test_large_bodies_pass_both_ways_plain_and_tunnelled(run, relay, site, secure_site, certificate):
    data, proxy = os.urandom(8 * 2**20), relay(site.host, secure_site.host)
    urls = [each.handle("/echo", lambda request: Reply(request.body)) for each in (site, secure_site)]

    async def echo(url):
        async with proxy.client(verify=ssl.create_default_context(cafile=certificate)) as client:
            return (await client.post(url, content=data)).content == data

    assert run(echo(urls[0])) and run(echo(urls[1].replace("127.0.0.1", "localhost")))
    assert proxy.visits == Visits(reached={"127.0.0.1", "localhost"})


@pytest.mark.parametrize("method", ["GET", "HEAD", "CONNECT"])
def test_a_private_host_gets_403_with_the_reason(run, relay, site, method):
    proxy = relay()
    answer = run(proxy.exchange(get(site.host if method == "CONNECT" else site.url, method)))
    assert answer.startswith("HTTP/1.1 403 127.0.0.1 is refused: it is a loopback address")
    assert answer.count("private_hosts") == (1 if method == "HEAD" else 2)
    assert proxy.visits == Visits(refused={"127.0.0.1"}) and not site.requests


def test_a_second_request_on_a_connection_goes_nowhere(run, relay, site, other):
    first = get(site.page("/a%2Fb", "one") + "?x=%3a", more="Proxy-Authorization: Basic eDp5\r\n")
    answer = run(relay(site.host).exchange(first + get(other.page("/", "two"))))
    assert answer.endswith("one") and "Connection: close" in answer
    [seen] = site.requests
    assert (seen.target, seen.headers["Host"], seen.headers["Proxy-Authorization"]) == ("/a%2Fb?x=%3a", site.host, None)
    assert not other.requests


def test_a_tunnel_keeps_early_bytes_and_outlives_a_half_close(run, relay, site):
    site.page("/", "through")
    proxy = relay(site.host)

    async def talk():
        reader, writer = await proxy.open(get(site.host, "CONNECT") + get("/"))
        writer.write_eof()
        with contextlib.closing(writer):
            return await reader.read()

    assert run(talk()).endswith(b"through")


def test_a_client_that_expects_100_continue_gets_it(run, relay, site):
    url, proxy = site.handle("/", lambda request: Reply(iter([request.body]))), relay(site.host)

    async def talk():
        reader, writer = await proxy.open(get(url, "PUT", "Expect: 100-continue\r\nContent-Length: 4\r\n"))
        with contextlib.closing(writer):
            assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
            writer.write(b"body")
            return await reader.read()

    assert run(talk()).endswith(b"4\r\nbody\r\n0\r\n\r\n")


def test_bad_requests_are_answered_and_harm_no_other(run, relay, site, secure_site):
    url, proxy = site.page("/", "fine"), relay(site.host, secure_site.host)
    statuses = {
        "hello\r\n\r\n": 400,
        get("/"): 400,
        get("127.0.0.1:port", "CONNECT"): 400,
        get(url, more=f"Big: {'x' * 100_000}\r\n"): 431,
        get(f"http://{secure_site.host}/"): 502,
        get(url): 200,
    }
    assert [int(run(proxy.exchange(text)).split()[1]) for text in statuses] == list(statuses.values())


def test_many_tunnels_stay_open_at_once(run, relay, site):
    proxy = relay(site.host)

    async def crowd():
        clients = [await proxy.open(get(site.host, "CONNECT")) for _ in range(150)]
        lines = [await asyncio.wait_for(reader.readline(), 10) for reader, _ in clients]
        for _, writer in clients:
            writer.close()
        return set(lines)

    assert run(crowd()) == {b"HTTP/1.1 200 Connection established\r\n"}


def test_a_connection_past_the_limit_is_told_so_until_a_place_is_free(run, relay, site, monkeypatch):
    monkeypatch.setattr(client_module, "MAX_RELAYED_CONNECTIONS", 1)
    url, proxy = site.page("/", "fine"), relay(site.host)

    async def second_client():
        reader, writer = await proxy.open(get(site.host, "CONNECT"))
        await reader.readline()
        assert (await proxy.exchange(get(url))).startswith("HTTP/1.1 503")
        writer.close()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task(), proxy.task})
        return await proxy.exchange(get(url))

    assert run(second_client()).endswith("fine")


def test_cancelling_closes_every_connection(run, relay, site):
    url, proxy = site.page("/", b"a start", headers={"Content-Length": 100}), relay(site.host)

    async def cancel():
        clients = [await proxy.open(text) for text in ("", get(site.host, "CONNECT"), get(url))]
        for reader, _ in clients[1:]:
            await reader.readline()
        await proxy.stop()
        assert asyncio.all_tasks() == {asyncio.current_task()}
        for reader, writer in clients:
            await asyncio.wait_for(reader.read(), 5)
            writer.close()

    run(cancel())
