"""A PDF's text, page by page, or a picture of one page."""

import contextlib
import io
import math
import statistics

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from leadhand.documents.source import Picture, Unreadable, damaged, encrypted

_PAGE_PIXELS = 1500
_STAMP_CHARACTERS = 40  # a scan often carries a page number or the scanner's name as real text
_SCANNED = "[This page is a picture, probably a scan. Any text in the picture is missing here.]"


def draw_page(data: bytes, number: int) -> Picture:
    with _opened(data) as document:
        if not 0 < number <= len(document):
            raise Unreadable(f"has no page {number}.")
        page = document[number - 1]
        image = page.render(scale=_PAGE_PIXELS / max(page.get_size())).to_pil()
        image.save(file := io.BytesIO(), "PNG", compress_level=1)
        return Picture(file.getvalue(), ".png", image.width, image.height, len(document))


def _opened(data: bytes) -> "contextlib.closing[pdfium.PdfDocument]":
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise encrypted() if locked else damaged("PDF", error) from None
    document.init_forms()
    return contextlib.closing(document)


def read_pdf(data: bytes) -> str:
    with _opened(data) as document:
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
        text: str = _upright(page).get_text_range().replace("\r\n", "\n").replace("\ufffe", "").strip()
        if len(text) <= _STAMP_CHARACTERS and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            return f"{_SCANNED}\n{text}".strip()
        return text


def _upright(page: pdfium.PdfPage) -> pdfium.PdfTextPage:
    """PDFium reverses the lines of text that is shown sideways, such as a wide table."""
    text = page.get_textpage()
    count = text.count_chars()
    angles = [raw.FPDFText_GetCharAngle(text, index) for index in range(0, count, count // 20 + 1)]
    turn = statistics.mode([round(math.degrees(angle) / 90) % 4 * 90 for angle in angles] or [0])
    if turn == page.get_rotation():
        return text
    page.set_rotation(turn)
    return page.get_textpage()
