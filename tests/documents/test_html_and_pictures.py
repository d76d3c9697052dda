import io
import random

import pytest
from PIL import ExifTags, Image

from leadhand.documents.reader import Picture
from leadhand.errors import InvalidInput
from tests.support.plays import call
from tests.support.sample_documents import png

URL = "https://example.org/news/today"
PAGE = b"""<!doctype html><title>River  news</title><script>track()</script>
<nav><a href="/">Home</a></nav><div class="side-menu"><a href="/all">Archive</a></div>
<div class="has-sidebar"><h1>Floods</h1><p>See <a href="../map?a=1">the map_file</a> <a href="#top">above</a>.
<img src="data:image/png;base64,AAAA" alt="A chart"></div><footer>Imprint</footer>"""


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(picture):
    image = Image.open(io.BytesIO(picture.data))
    assert (image.size, image.format) == (
        (picture.width, picture.height),
        Image.registered_extensions()[picture.suffix],
    )
    return image.convert("RGBA")


def test_a_fetched_page_is_its_title_and_main_text_with_absolute_links(read):
    assert read(PAGE, "today", url=URL, media_type="text/html") == (
        "Title: River news\n\n# Floods\n\nSee [the map_file](https://example.org/map?a=1) above. A chart"
    )


def test_a_saved_page_is_whole_or_its_source(read):
    text = read(PAGE, "a.html")
    assert "[Home](/)" in text and "Imprint" in text and "track()" not in text
    assert read(PAGE, "a.html", keep_html=True) == read(PAGE, "base.j2") == PAGE.decode()


def test_a_page_of_links_keeps_them(read):
    assert read(b'<base href="/b/"><nav><a href="c">Index</a></nav>', "a.html", url=URL) == (
        "[Index](https://example.org/b/c)"
    )


def test_a_page_made_by_a_script_says_so(read):
    assert "may need JavaScript" in read(b'<html><div id="app"></div><script>go()</script>', "app", url=URL)


def test_json_labelled_as_html_is_left_alone(read):
    assert read(b'{"a":  "<b>"}', "api", url=URL, media_type="text/html") == '{"a":  "<b>"}'


@pytest.mark.parametrize(
    ("tag", "media_type"),
    [
        ("", 'text/html; charset="ISO-8859-2"'),
        ("<meta charset=utf-8>", "text/html; charset=iso-8859-2"),
        ("<meta charset='iso-8859-2'>", "text/html; charset=nonsense"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=latin2">', "text/html"),
    ],
)
def test_a_declared_charset_is_respected(read, tag, media_type):
    assert read(f"{tag}<p>č".encode("iso-8859-2"), "page", url=URL, media_type=media_type) == "č"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_html_table_named_xls_keeps_values_in_their_columns(read, encoding):
    table = "<table><tr><th colspan=2>Où<th>n<tr><td rowspan=2>a<td>b<td>1<tr><td>c<td>2</table>"
    assert read(table.encode(encoding), "export.xls") == (
        "| Où |  | n |\n| --- | --- | --- |\n| a | b | 1 |\n|  | c | 2 |"
    )


def test_a_layout_table_is_not_one_line(read):
    assert read(b"<table><tr><td><h1>A</h1><p>b<p>c</table>", "a.html") == "# A\n\nb\n\nc"


def test_a_fit_picture_is_unchanged_and_named_by_its_bytes(read):
    assert read(png(30, 20), "a.jpeg") == Picture(png(30, 20), ".png", 30, 20)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_photo_is_turned_upright_and_shrunk(read, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = Image.new("RGB", (4000, 2000), "white")
    photo.paste("black", (0, 0, 2000, 2000))
    image = opened(read(saved(photo, kind, exif=exif), "a.jpg"))
    assert image.size == (784, 1568)
    assert image.getpixel((700, 10))[0] < 9 and image.getpixel((10, 1500))[0] > 246


def test_a_heavy_picture_is_made_light(read):
    noise = Image.frombytes("RGB", (1500, 1500), random.Random(0).randbytes(1500 * 1500 * 3))
    picture = read(saved(noise, "BMP"), "a.bmp")
    assert opened(picture).size == (1500, 1500) and len(picture.data) < 3_000_000


@pytest.mark.parametrize(
    ("mode", "grey", "kind"), [("L", 128, "GIF"), ("I;16", 32768, "TIFF"), ("CMYK", (0, 0, 0, 127), "JPEG")]
)
def test_unusual_pictures_become_usual_ones(read, mode, grey, kind):
    picture = read(saved(Image.new(mode, (3000, 1), grey), kind), "picture")
    assert picture.suffix in (".png", ".jpg")
    assert opened(picture).getpixel((5, 0)) == pytest.approx((128, 128, 128, 255), abs=2)


@pytest.mark.parametrize(
    "markup",
    [
        "<div><h1>KEPT</h1></div><main>{0}</main>",
        "<main>{0}</main><main>KEPT</main>",
        "<main>{0}</main><article>KEPT</article>",
        "<div>{0}<aside class=footnote>KEPT</aside></div>",
        "<div><header><h2>KEPT</h2></header>{0}</div>",
        "<blockquote>{0}<footer>KEPT</footer></blockquote>",
        '<html xmlns="http://www.w3.org/1999/xhtml"><title/><script src="a.js"/><p>KEPT</p></html>',
        "<base href='http://[host'><p><a href=a>KEPT</a>",
    ],
)
def test_a_fetched_page_keeps_prose_wherever_it_stands(read, markup):
    page = markup.format("<p>" + "Some words. " * 9 + "</p>")
    text = read(page.encode(), "page", url=URL, media_type="text/html")
    assert "KEPT" in text and "<" not in text


def test_lists_of_links_are_dropped_only_outside_the_main_part(read):
    page = b"<div><a href=/a>Shop</a></div><main><p>Words of the page.<ul><li><a href=/b>Source</a></ul></main>"
    text = read(page, "page", url=URL, media_type="text/html")
    assert "Source" in text and "Shop" not in text


def test_markdown_that_opens_with_a_tag_is_left_alone(read):
    text = '<div align="center">Logo</div>\n\n# Use\n\n    run <file>\n'
    assert read(text.encode(), "README.md", url=URL, media_type="text/markdown") == text
    assert read(text.encode(), "README") == text


def test_a_pages_source_is_read_as_it_is_edited_whatever_its_tag_claims(read):
    source = '<meta charset="gb2312"><p>这是一段测试文字'
    assert read(source.encode(), "a.html", keep_html=True) == source


def test_a_charset_does_not_make_a_binary_file_text(read):
    with pytest.raises(InvalidInput, match="binary file"):
        read(bytes(range(256)), "a", url=URL, media_type="application/octet-stream; charset=utf-8")


def test_read_file_and_grep_both_see_an_html_export_named_xls_as_a_table(thread, results):
    (path,) = thread.upload(("export.xls", b"<html><table><tr><th>n<tr><td>412</table>"))
    text, found = results(call("read_file", path=path), call("grep", pattern="412"))
    assert text == "| n |\n| --- |\n| 412 |" and f"offset {text.index('| 412')}:" in found
