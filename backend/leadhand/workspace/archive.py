"""A whole workspace as a zip file, made while it is sent."""

import contextlib
import io
import zipfile
from collections.abc import Iterator

from leadhand.errors import LeadhandError
from leadhand.workspace.folder import Workspace

CHUNK_BYTES = 1 << 20


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def take(self) -> bytes:
        data, self._written = bytes(self._written), bytearray()
        return data


def zipped(workspace: Workspace) -> Iterator[bytes]:
    with zipfile.ZipFile(pipe := _Pipe(), "w") as archive:
        for name, _ in workspace.walk(workspace.root):
            with contextlib.ExitStack() as stack:
                try:
                    pin = stack.enter_context(workspace.pinned_file(workspace.root / name))
                    source = stack.enter_context(pin.open("rb"))
                except (OSError, LeadhandError):  # gone since it was listed
                    continue
                # Windows would take a backslash for a folder, and ..\ for the way out.
                entry = zipfile.ZipInfo.from_file(pin, name.replace("\\", "_"), strict_timestamps=False)
                entry.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(entry, "w") as copy:
                    while chunk := source.read(CHUNK_BYTES):
                        copy.write(chunk)
                        yield pipe.take()
    yield pipe.take()
