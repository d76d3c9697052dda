"""Word, PowerPoint and their kin as Markdown. Spreadsheets are passed on."""

import re

import anydoc

from leadhand.documents.package import Parts, pack, unpack
from leadhand.documents.sheets import read_sheets
from leadhand.documents.source import Unreadable, encrypted

_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_SLIDE_MARK = "LeadhandSlideMark"
_MARK_SHAPE = f"<p:sp><p:txBody><a:p><a:r><a:t>{_SLIDE_MARK}</a:t></a:r></a:p></p:txBody></p:sp>".encode()


def read_office(data: bytes) -> str:
    parts = unpack(data) if data.startswith(b"PK") else {}
    if b":encryption-data" in parts.get("META-INF/manifest.xml", b""):
        raise encrypted()
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        if not parts and _ENCRYPTED_STREAM in data:
            raise encrypted()
        what = "a zip archive" if parts else "a damaged Office file, or a kind such as an Outlook message"
        raise Unreadable(f"is {what}, not a document that can be read. Unpack or inspect it in the shell with Python.")
    if kind in ("xlsx", "ods"):
        return read_sheets(data, parts)
    if kind == "pptx":
        return _read_slides(parts)
    return _markdown(data) or "[This document has no text. It may hold only pictures, such as scans.]"


def _markdown(data: bytes) -> str:
    try:
        return anydoc.to_markdown_bytes(data, ocr="reject").strip()  # the other choice uploads the file
    except anydoc.EncryptedError:
        raise encrypted() from None
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"is too large to convert ({error}). Try a part of it with Python in the shell.") from None


def _read_slides(parts: Parts) -> str:
    """anydoc runs slides together, so each gets a text box first that marks where it starts."""
    marked = {
        name: re.sub(rb"<p:spTree\b[^>]*>", rb"\g<0>" + _MARK_SHAPE, part, count=1)
        for name, part in parts.items()
        if name.startswith("ppt/slides/")
    }
    start, *slides = _markdown(pack(parts | marked)).split(_SLIDE_MARK)
    numbered = (f"[Slide {number} of {len(slides)}]\n{text.strip()}" for number, text in enumerate(slides, 1))
    return "\n\n".join([start, *numbered]).strip()
