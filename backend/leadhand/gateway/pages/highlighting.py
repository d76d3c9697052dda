"""Code as HTML, with Pygments' class names for its parts."""

import contextlib

from markupsafe import Markup, escape

MAX_CHARACTERS = 30_000  # lexers are slow, and this runs on the gateway's loop
MAX_LINES = 1000  # and characters in one: some lexers take quadratic time in either


def highlighted(code: str, language: str = "", file_name: str = "") -> Markup:
    lines = code.split("\n")
    if not (language or file_name) or len(code) > MAX_CHARACTERS or max(len(lines), *map(len, lines)) > MAX_LINES:
        return escape(code)
    from pygments import format, lexers, util  # only conversations with code pay for the import
    from pygments.formatters.html import HtmlFormatter

    with contextlib.suppress(util.ClassNotFound):
        find = lexers.get_lexer_by_name if language else lexers.get_lexer_for_filename
        lexer = find(language or file_name, stripnl=False, ensurenl=False)
        return Markup(format(lexer.get_tokens(code), HtmlFormatter(nowrap=True)))
    return escape(code)
