"""HTML as Markdown."""

import contextlib
import re

import turbohtml
from turbohtml import Markdown

_NEVER_TEXT = "script, style, template, svg, iframe"
_SELF_CLOSED = re.compile(r"<(script|style|title|iframe|textarea)\b[^<>]*/>")  # XHTML: as HTML, it would never end
_NAVIGATION = (
    "nav, dialog, select, body > footer, "
    "[role=navigation], [role=banner], [role=contentinfo], [role=search], [role=dialog]"
)
_MAIN = ":is(main, [role=main])"
_NAMED_LIKE_NAVIGATION = ":is(div, ul, table):is({})".format(
    ", ".join(f"[{key}*={word} i]" for key in ("id", "class") for word in ("nav", "menu", "sidebar", "footer", "crumb"))
)
_STYLE = Markdown(
    inline=Markdown.Inline(sup="^"),  # or 10 squared would read 102
    images=Markdown.Images(mode="alt"),
    tables=Markdown.Tables(cell_blocks="text"),
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),  # so that a search finds snake_case
    strip=["b", "strong", "i", "em"],
)


def read_html(html: str, url: str) -> str:
    """With a URL, the page's title and main text; without, the whole document."""
    page = turbohtml.parse(_SELF_CLOSED.sub("", html), positions=False).remove(_NEVER_TEXT)
    heading = page.select_one("title")
    title = "" if heading is None else " ".join(heading.text.split())
    if url:
        _drop_navigation(page)
    page.strip_tags("a:is([href^='#'], [href^='javascript:' i], [href^='data:' i])")
    if url:
        with contextlib.suppress(ValueError):  # a malformed <base> leaves the links relative
            page.resolve_links(page.base_url(url))
    # A table that lays out the page would put all of it on one line.
    for table in page.select("table:has(table, h1, h2, pre), table[role=presentation]"):
        for element in [table, *table.select(":scope > *, :scope > * > tr, :scope > * > tr > *")]:
            element.tag = "div"
    for table in page.select("table:has([colspan], [rowspan])"):
        _split_merged_cells(table)
    text = page.to_markdown(_STYLE) or "[This page has no text. It may need JavaScript, which is not run.]"
    return f"Title: {title}\n\n{text}" if title else text


def _drop_navigation(page: turbohtml.Document) -> None:
    """Errs towards keeping text: an agent can skip a menu, but cannot know what was left out."""
    whole = _length(page)
    suspects = f":is(header, footer, aside):not(:is({_MAIN}, article, section) *), {_NAMED_LIKE_NAVIGATION}"
    if page.select_one(_MAIN) is not None:
        suspects += f", :is(div, ul, section):not({_MAIN}, {_MAIN} *)"
    for element in [*page.select(_NAVIGATION), *filter(_is_mostly_links, page.select(suspects))]:
        if _length(element) < whole * 0.9:  # or it is the page: an index, or a tag left open
            element.extract()


def _is_mostly_links(element: turbohtml.Element) -> bool:
    """A wrapper such as "has-sidebar" is told from a menu by the content in it."""
    linked = sum(map(_length, element.select("a")))
    return linked > _length(element) * 0.6 and element.select_one(f"{_MAIN}, article, h1") is None


def _split_merged_cells(table: turbohtml.Element) -> None:
    """Markdown has no merged cells. Empty ones take their place, so that every value stays in its column."""
    covered_until: dict[int, int] = {}  # for each column, the first row that is free again
    for number, row in enumerate(table.select("tr")):
        column = 0
        for cell in row.select("td, th"):
            while covered_until.get(column, 0) > number:
                cell.insert_before(turbohtml.Element("td"))
                column += 1
            width, height = _take_span(cell, "colspan"), _take_span(cell, "rowspan")
            covered_until |= dict.fromkeys(range(column, column + width), number + height)
            column += 1


def _take_span(cell: turbohtml.Element, name: str) -> int:
    span = str(cell.attrs.pop(name, ""))
    return max(1, int(span)) if span.isdecimal() and len(span) <= 3 else 1


def _length(node: turbohtml.Node) -> int:
    return len("".join(node.text.split()))
