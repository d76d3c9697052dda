"""A PDF's text, page by page."""

import contextlib

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from leadhand.documents.source import Unreadable, damaged, encrypted

_STAMP_CHARACTERS = 40  # a scan often carries a page number or the scanner's name as real text
_SCANNED = "[This page is a picture, probably a scan. Any text in the picture is missing here.]"


def read_pdf(data: bytes) -> str:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise encrypted() if locked else damaged("PDF", error) from None
    with contextlib.closing(document):
        document.init_forms()
        pages = [_page_text(document, index) for index in range(len(document))]
    if _SCANNED in pages and set(pages) <= {_SCANNED, ""}:
        raise Unreadable(
            "is a scanned PDF: its pages are pictures, with no text. In the shell, run OCR on it, or save pages as "
            "PNG files (for example with pypdfium2) and read those."
        )
    return "\n\n".join(
        f"[Page {number} of {len(pages)}]\n{text or '[No text]'}" for number, text in enumerate(pages, 1)
    )


def _page_text(document: pdfium.PdfDocument, index: int) -> str:
    if document.formenv:  # what was typed into a form becomes page text only by flattening
        with contextlib.closing(document[index]) as page:
            page.flatten()
    with contextlib.closing(document[index]) as page:
        # PDFium joins a word that was hyphenated at a line's end, and leaves a mark there.
        text: str = page.get_textpage().get_text_bounded().replace("\r\n", "\n").replace("\x02", "").strip()
        if len(text) <= _STAMP_CHARACTERS and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            return f"{_SCANNED}\n{text}".strip()
        return text
