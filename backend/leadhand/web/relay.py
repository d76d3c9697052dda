"""The HTTP proxy through which shell commands reach the network."""

import asyncio
import contextlib
import errno
import socket
import threading
from functools import partial

import h11
from yarl import URL

from leadhand.errors import InvalidInput
from leadhand.web.addresses import web_url
from leadhand.web.network import MAX_HEAD_BYTES, Network, credentials
from leadhand.web.results import AddressRefused, Visits, WebError

MAX_ACCEPTED = 512  # more than are ever served, so that the surplus is told at once
HEAD_SECONDS = 30
LINGER_SECONDS = 2
PIECE_BYTES = 2**18
_PASSING_ERRORS = (errno.ECONNABORTED, errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_FOR_ONE_HOP = (b"connection", b"host", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade")


class _Peer:
    def __init__(self, connection: socket.socket, our_role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(our_role, max_incomplete_event_size=MAX_HEAD_BYTES)

    async def receive(self, size: int = PIECE_BYTES) -> h11.Event:
        while not isinstance(event := self.http.next_event(), h11.Event):
            self.http.receive_data(await _read(self.socket, size))
        return event

    async def send(self, *events: h11.Event) -> None:
        for event in events:
            await asyncio.get_running_loop().sock_sendall(self.socket, self.http.send(event) or b"")


class Relay:
    def __init__(self, network: Network, visits: Visits, shared_places: threading.Semaphore) -> None:
        self._network, self._visits, self._shared_places = network, visits, shared_places

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        places = asyncio.Semaphore(MAX_ACCEPTED)
        tasks: set[asyncio.Task[None]] = set()

        def end(connection: socket.socket, task: asyncio.Task[None]) -> None:
            connection.close()
            tasks.discard(task)
            places.release()

        try:
            while await places.acquire():
                connection = await _accept(listener)
                tasks.add(task := asyncio.create_task(self._attend(_Peer(connection, h11.SERVER))))
                task.add_done_callback(partial(end, connection))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _attend(self, client: _Peer) -> None:
        """A connection carries one request or one tunnel, so it cannot turn to a host that was not checked."""
        with contextlib.suppress(OSError, h11.ProtocolError), contextlib.ExitStack() as stack:
            client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._shared_places.acquire(blocking=False):
                stack.callback(self._shared_places.release)
                await self._answer(client)
            else:  # waiting for a place could last for ever, since clients keep idle tunnels open
                await _refuse(client, 503, "Shell commands have too many connections open. Try again shortly.")
            # Closing with input unread resets the connection, and the client might lose the answer.
            client.socket.shutdown(socket.SHUT_WR)
            async with asyncio.timeout(LINGER_SECONDS):
                while await _read(client.socket):
                    pass

    async def _answer(self, client: _Peer) -> None:
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                request = await client.receive(4096)
            if not isinstance(request, h11.Request):
                return
            url = _destination(request)
            with await self._network.connect(url) as remote:
                self._visits.reached.add(str(url.host))
                if request.method == b"CONNECT":
                    await _tunnel(client, remote)
                else:
                    await _forward(client, _Peer(remote, h11.CLIENT), request, url, self._network.forwarder(url))
        except AddressRefused as error:
            self._visits.refused.add(str(url.host))
            await _refuse(client, 403, str(error))
        except WebError as error:
            await _refuse(client, 502, str(error))
        except InvalidInput as error:
            await _refuse(client, 400, str(error))
        except h11.ProtocolError as error:
            await _refuse(client, error.error_status_hint, "The request is malformed, or its headers are too large.")


async def _accept(listener: socket.socket) -> socket.socket:
    while True:
        try:
            return (await asyncio.get_running_loop().sock_accept(listener))[0]
        except OSError as error:
            if error.errno not in _PASSING_ERRORS:
                raise
            await asyncio.sleep(0.2)


def _destination(request: h11.Request) -> URL:
    target = request.target.decode()
    if request.method == b"CONNECT":
        return web_url(f"https://{target}")
    if not target.lower().startswith("http://"):
        raise InvalidInput("This is a proxy: ask for a full http:// address, or use CONNECT.")
    return web_url(target)


async def _refuse(client: _Peer, status: int, text: str) -> None:
    # Of a failed CONNECT, most programs show only the status line.
    reason, body = text.encode("unicode_escape"), f"{text}\n".encode()
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    await client.send(h11.Response(status_code=status, reason=reason, headers=[*headers, ("Connection", "close")]))
    await client.send(h11.Data(body))


async def _tunnel(client: _Peer, remote: socket.socket) -> None:
    await client.receive()  # the request's end
    await client.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
    with contextlib.suppress(ExceptionGroup):  # one side broke off
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_pipe(client.socket, remote, client.http.trailing_data[0]))
            directions.create_task(_pipe(remote, client.socket))


async def _pipe(source: socket.socket, sink: socket.socket, data: bytes = b"") -> None:
    while data := data or await _read(source):
        await asyncio.get_running_loop().sock_sendall(sink, data)
        data = b""
    with contextlib.suppress(OSError):  # the other direction may still have data to deliver
        sink.shutdown(socket.SHUT_WR)


async def _forward(client: _Peer, remote: _Peer, request: h11.Request, url: URL, proxy: URL | None) -> None:
    target = str(url.with_user(None)) if proxy else url.raw_path_qs
    added = {"Host": str(url.host_port_subcomponent), **credentials(proxy)}
    headers = [(name.encode(), value.encode()) for name, value in added.items()] + _passed_on(request)
    await remote.send(h11.Request(method=request.method, target=target, headers=headers))
    upload = asyncio.create_task(_upload(client, remote))
    try:
        while not isinstance(event := await remote.receive(), h11.EndOfMessage):
            if isinstance(event, h11.Response):
                event = h11.Response(status_code=event.status_code, reason=event.reason, headers=_passed_on(event))
            await client.send(event)
        await client.send(h11.EndOfMessage())
    except (OSError, h11.ProtocolError) as error:
        raise WebError(f"{url.host} broke off, or did not answer in HTTP.") from error
    finally:
        upload.cancel()
        await asyncio.wait([upload])


async def _upload(client: _Peer, remote: _Peer) -> None:
    """Runs beside the answer, which may come first: 100 Continue, or a refusal of the body."""
    try:
        while not isinstance(event := await client.receive(), h11.EndOfMessage):
            await remote.send(event)
        await remote.send(h11.EndOfMessage())
    except (OSError, h11.ProtocolError):
        with contextlib.suppress(OSError):
            remote.socket.shutdown(socket.SHUT_WR)


def _passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    # With both a length and chunks, the next hop might find the message's end elsewhere than we do.
    is_chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    dropped = (*_FOR_ONE_HOP, b"content-length") if is_chunked else _FOR_ONE_HOP
    kept = [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]
    return [*kept, (b"Connection", b"close")]


async def _read(source: socket.socket, size: int = PIECE_BYTES) -> bytes:
    await asyncio.sleep(0)  # a fast sender would otherwise keep the loop to itself
    return await asyncio.get_running_loop().sock_recv(source, size)
