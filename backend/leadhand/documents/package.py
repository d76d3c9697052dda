"""The zip archive that holds the parts of a modern Office or OpenDocument file."""

import io
import zipfile

from leadhand.documents.source import Unreadable, encrypted

Parts = dict[str, bytes]

_MAX_UNPACKED_BYTES = 600_000_000
_ALWAYS_ALLOWED_BYTES = 50_000_000
_MAX_RATIO = 100  # real sheets unpack to about 10 times their size
_TEXT_PARTS = (".xml", ".rels", ".bin", "mimetype")  # pictures and films stay packed


def unpack(data: bytes) -> Parts:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(_TEXT_PARTS)]
        limit = min(_MAX_UNPACKED_BYTES, _ALWAYS_ALLOWED_BYTES + len(data) * _MAX_RATIO)
        if (size := sum(entry.file_size for entry in entries)) > limit:
            raise Unreadable(
                f"unpacks to {size // 10**6:,} MB, over the limit of {limit // 10**6} MB for a file of its size. "
                "If it is not a zip bomb, stream it with Python in the shell."
            )
        if any(entry.flag_bits & 1 for entry in entries):
            raise encrypted()
        # Asking for the stated size keeps an entry that lies about it from being inflated any further.
        return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}


def pack(parts: Parts) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return file.getvalue()
