"""HTML as Markdown."""

import turbohtml
from turbohtml import Markdown

_NEVER_TEXT = "script, style, template, svg, iframe"
_NAVIGATION = (
    "nav, dialog, select, [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=dialog], "
    ":is(header:not(:has(h1)), footer, aside):not(main *, article *, section *, [role=main] *)"
)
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
    page = turbohtml.parse(html, positions=False).remove(_NEVER_TEXT)
    heading = page.select_one("title")
    title = "" if heading is None else " ".join(heading.text.split())
    base = page.base_url(url)
    content = _main_part(page) if url else page
    content.strip_tags("a:is([href^='#'], [href^='javascript:' i], [href^='data:' i])")
    if url:
        content.resolve_links(base)
    # A table that lays out the page would put all of it on one line.
    for table in content.select("table:has(table, h1, h2, pre), table[role=presentation]"):
        for element in [table, *table.select(":scope > *, :scope > * > tr, :scope > * > tr > *")]:
            element.tag = "div"
    for table in content.select("table:has([colspan], [rowspan])"):
        _split_merged_cells(table)
    text = content.to_markdown(_STYLE) or "[This page has no text. It may need JavaScript, which is not run.]"
    return f"Title: {title}\n\n{text}" if title else text


def _main_part(page: turbohtml.Document) -> turbohtml.Node:
    """Errs towards keeping text: an agent can skip a menu, but cannot know what was left out."""
    whole = _length(page)
    menus = [each for each in page.select(_NAMED_LIKE_NAVIGATION) if _is_mostly_links(each)]
    for element in [*page.select(_NAVIGATION), *menus]:
        if _length(element) < whole * 0.9:  # or it is the page: an index, or a tag left open
            element.extract()
    main = max(page.select("main, [role=main]"), key=_length, default=None)
    return main if main is not None and _length(main) > _length(page) * 0.2 else page


def _is_mostly_links(element: turbohtml.Element) -> bool:
    """A wrapper such as "has-sidebar" is told from a menu by the content in it."""
    linked = sum(map(_length, element.select("a")))
    return linked > _length(element) * 0.6 and element.select_one("main, article, h1") is None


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
