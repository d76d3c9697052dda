"""The server's side of one running command: its output, its control socket and its end."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

KEPT_BYTES = 500_000  # of the output's start, and of its end
MAX_OUTPUT_BYTES = 100_000_000
GRACE_SECONDS = 5


class Output:
    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        if len(self._kept) > 4 * KEPT_BYTES:
            del self._kept[KEPT_BYTES:-KEPT_BYTES]

    def text(self) -> str:
        kept = bytes(self._kept)
        if self.size > 2 * KEPT_BYTES:
            gap = f"\n[{self.size - 2 * KEPT_BYTES:,} bytes of output are left out here.]\n"
            kept = kept[:KEPT_BYTES] + gap.encode() + kept[-KEPT_BYTES:]
        # The locale is UTF-8. Guessing another encoding from a few stray bytes would garble all the rest.
        return kept.decode(errors="replace").replace("\0", "\ufffd")


async def run(
    launcher: list[str],
    job: dict[str, Any],
    folder: Path,
    seconds: float,
    relay: Callable[[socket.socket], Coroutine[Any, Any, None]],
) -> tuple[str, str]:
    """The output, and the exit code or the limit that ended the command. Nothing of it is running afterwards."""
    loop, output = asyncio.get_running_loop(), Output()
    relays: list[asyncio.Task[None]] = []
    ending: asyncio.Future[str] = loop.create_future()
    stopped_for = ""
    control, process = _start(launcher, job, folder)
    assert process.stdout
    pipe = process.stdout.fileno()

    def stop(reason: str) -> None:
        nonlocal stopped_for
        stopped_for = stopped_for or reason
        with contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_WR)

    def read_output() -> bool:
        try:
            data = os.read(pipe, 1 << 20)
        except BlockingIOError:
            return False
        output.add(data)
        if not data or output.size > MAX_OUTPUT_BYTES:
            loop.remove_reader(pipe)
            if data:
                stop("output")
        return bool(data) and output.size <= MAX_OUTPUT_BYTES

    def read_control() -> None:
        message, listeners, *_ = socket.recv_fds(control, 64, 1)
        if listeners:
            listener = socket.socket(fileno=listeners[0])
            relays.append(loop.create_task(relay(listener)))
            relays[-1].add_done_callback(lambda _: listener.close())
        if message != b"\n":
            loop.remove_reader(control)
            ending.set_result(message.decode().strip())

    os.set_blocking(pipe, False)
    loop.add_reader(pipe, read_output)
    loop.add_reader(control, read_control)
    try:
        await asyncio.wait([ending], timeout=seconds)
    finally:
        stop("" if ending.done() else "time")
        try:
            await asyncio.wait([ending], timeout=GRACE_SECONDS)
        finally:
            for each in relays:
                each.cancel()
            while read_output():
                pass
            loop.remove_reader(pipe)
            loop.remove_reader(control)
            control.close()
            process.stdout.close()
            if not ending.done():
                os.killpg(process.pid, signal.SIGKILL)
            loop.run_in_executor(None, process.wait)
    return output.text(), stopped_for or ending.result()


def _start(launcher: list[str], job: dict[str, Any], folder: Path) -> tuple[socket.socket, "subprocess.Popen[bytes]"]:
    """Popen does not copy the server's memory map, as uvloop's own spawning does, and two loops may call it at once."""
    ours, theirs = socket.socketpair()
    with theirs, tempfile.TemporaryFile() as orders:
        marshal.dump(job, orders)
        orders.seek(0)
        return ours, subprocess.Popen(
            [*launcher, str(theirs.fileno())],
            stdin=orders,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            cwd=folder,
            env={},
            start_new_session=True,
        )
