"""The zip archive that holds the parts of a modern Office or OpenDocument file."""

import io
import zipfile

from leadhand.documents.source import Unreadable, encrypted

Parts = dict[str, bytes]

_MAX_UNPACKED_BYTES = 600_000_000
_TEXT_PARTS = (".xml", ".rels", ".bin", "mimetype")  # pictures and films stay packed


def unpack(data: bytes) -> Parts:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(_TEXT_PARTS)]
        if (size := sum(entry.file_size for entry in entries)) > _MAX_UNPACKED_BYTES:
            raise Unreadable(
                f"unpacks to {size // 10**6:,} MB, over the limit of {_MAX_UNPACKED_BYTES // 10**6} MB. "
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
