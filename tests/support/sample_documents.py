"""Builders of small real files. The libraries load on first use, so importing this is free."""

import io
import zipfile

SCAN = None  # in `pdf`, a page that is only a picture


def pdf(pages):
    """One page for each text (Windows-1252, a line for each line), or for each SCAN."""
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count %d/Kids[%b]>>" % (len(pages), kids), font]
    for text in pages:
        if text is SCAN:
            content = b"612 0 0 792 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G /F /AHx ID 00ffff00> EI"
        else:
            lines = (b"<%b> Tj T*" % line.encode("cp1252").hex().encode() for line in text.splitlines())
            content = b"BT /F 11 Tf 14 TL 50 750 Td %b ET" % b" ".join(lines)
        page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>/Contents %d 0 R>>"
        objects += [page % (len(objects) + 2), b"<</Length %d>>\nstream\n%b\nendstream" % (len(content), content)]
    file, places = bytearray(b"%PDF-1.4\n"), []
    for number, body in enumerate(objects, 1):
        places.append(b"%010d 00000 n \n" % len(file))
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    ending = b"xref\n0 %d\n0000000000 65535 f \n%btrailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(file) + ending % (size, b"".join(places), size, len(file))


def docx(*blocks):
    """A block is a paragraph ("# " starts a heading, "- " a bullet), a table as a list of rows, or raw "<w:p>" XML."""
    from docx import Document
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    document = Document()
    for block in blocks:
        if isinstance(block, list):
            _fill(document.add_table(len(block), len(block[0])), block)
        elif block.startswith("<w:p>"):
            document.element.body.insert(-1, parse_xml(block.replace("<w:p>", f"<w:p {nsdecls('w')}>", 1)))
        elif style := {"# ": "Heading 1", "- ": "List Bullet"}.get(block[:2]):
            document.add_paragraph(block[2:], style)
        else:
            document.add_paragraph(block)
    return _saved(document)


def xlsx(sheets):
    """Rows by sheet name. A cell is a value, a formula (with no stored value), or (value, number format)."""
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                if isinstance(cell, tuple):
                    sheet.cell(row, column, cell[0]).number_format = cell[1]
                else:
                    sheet.cell(row, column, cell)
    return _saved(book)


def pptx(*slides):
    """A slide is a dict with any of title, text, table (a list of rows) and notes."""
    from pptx import Presentation

    deck = Presentation()
    for parts in slides:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = parts.get("title", ""), parts.get("text", "")
        if rows := parts.get("table"):
            _fill(slide.shapes.add_table(len(rows), len(rows[0]), 0, 5_000_000, 6_000_000, 1_000_000).table, rows)
        if notes := parts.get("notes"):
            slide.notes_slide.notes_text_frame.text = notes
    return _saved(deck)


def png(width, height):
    from PIL import Image

    return _saved(Image.new("RGB", (width, height), "teal"), "PNG")


def repacked(data, changes):
    """A copy of a zip file, such as a docx, with each named part passed through its function."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name, bytes)(old.read(name)))
    return copy.getvalue()


def _fill(table, rows):
    for row, cells in zip(table.rows, rows, strict=True):
        for cell, value in zip(row.cells, cells, strict=True):
            cell.text = str(value)


def _saved(document, *options):
    file = io.BytesIO()
    document.save(file, *options)
    return file.getvalue()
