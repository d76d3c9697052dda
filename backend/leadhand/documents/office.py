"""Word, PowerPoint and their kin as Markdown. Spreadsheets are passed on."""

import re
from xml.etree import ElementTree

import anydoc

from leadhand.documents.package import Parts, pack, unpack
from leadhand.documents.sheets import read_sheets
from leadhand.documents.source import Unreadable, encrypted

_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_SLIDE_MARK = "LeadhandSlideMark"
_MARK_SHAPE = f"<p:sp><p:txBody><a:p><a:r><a:t>{_SLIDE_MARK}</a:t></a:r></a:p></p:txBody></p:sp>".encode()


def read_office(data: bytes) -> str:
    is_zip = data.startswith(b"PK")
    parts = unpack(data) if is_zip else {}
    if b":encryption-data" in parts.get("META-INF/manifest.xml", b""):
        raise encrypted()
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        if not is_zip and _ENCRYPTED_STREAM in data:
            raise encrypted()
        what = "a zip archive" if is_zip else "a damaged Office file, or a kind such as an Outlook message"
        raise Unreadable(f"is {what}, not a document that can be read. Unpack or inspect it in the shell with Python.")
    if kind in ("xlsx", "ods"):
        return read_sheets(data, parts)
    if kind == "pptx":
        return _read_slides(parts)
    body = _markdown(data) or "[This document has no text. It may hold only pictures, such as scans.]"
    return "\n\n".join([body, *_margins(parts)])


def _margins(parts: Parts) -> list[str]:
    """Word's comments, headers and footers, which anydoc leaves out."""
    found = []
    for name, part in parts.items():
        if margin := re.fullmatch(r"word/(comment|header|footer)(s|\d+)\.xml", name):
            root = ElementTree.fromstring(part)
            for each in root if margin[1] == "comment" else [root]:
                if text := " ".join("".join(map(_text_in, each.iter())).split()):
                    found.append(f"[{margin[1].title()}] {text}")
    return list(dict.fromkeys(found))


def _text_in(node: ElementTree.Element) -> str:
    return {"t": node.text or "", "p": " ", "tab": " ", "br": " "}.get(node.tag.rpartition("}")[2], "")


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
