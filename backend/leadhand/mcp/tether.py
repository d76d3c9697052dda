"""Runs a stdio server so that nothing of it outlives Leadhand: `python tether.py COMMAND ARGUMENTS`.

This process leads the server's process group. It ends the group when the server exits, or when the other end of
standard input closes, which also happens when Leadhand is killed.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time


def _end_after_hangup() -> None:
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)  # leaves the data for the server
    hangup.poll()
    for ending in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(1.5)
        os.killpg(os.getpid(), ending)


def _run(command: list[str]) -> None:
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}. Install it, or give its full path as command.")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_end_after_hangup, daemon=True).start()
    try:
        if code := server.wait():
            print(f"{command[0]} exited with code {code}.", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _run(sys.argv[1:])
