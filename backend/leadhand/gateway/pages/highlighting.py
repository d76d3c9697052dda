"""Code as HTML, with Pygments' class names for its parts."""

import contextlib

from markupsafe import Markup, escape

MAX_CHARACTERS = 30_000  # lexers are slow, and this runs on the gateway's loop
MAX_LINE = 1000  # some take far longer than that on one long line


def highlighted(code: str, language: str = "", file_name: str = "") -> Markup:
    if not (language or file_name) or len(code) > MAX_CHARACTERS or max(map(len, code.split("\n"))) > MAX_LINE:
        return escape(code)
    from pygments import format, lexers, util  # only conversations with code pay for the import
    from pygments.formatters.html import HtmlFormatter

    with contextlib.suppress(util.ClassNotFound):
        find = lexers.get_lexer_by_name if language else lexers.get_lexer_for_filename
        lexer = find(language or file_name, stripnl=False, ensurenl=False)
        return Markup(format(lexer.get_tokens(code), HtmlFormatter(nowrap=True)))
    return escape(code)
