"""A model's Markdown as inert HTML. Raw HTML stays text, and no image loads from another site."""

import functools
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token
from markupsafe import Markup

from leadhand.workspace.paths import FILE_SCHEMES, linked_file


def artifact_url(thread_id: str, path: str) -> str:
    return f"/api/threads/{thread_id}/artifacts/" + "/".join(quote(p, safe="") for p in path.split("/") if p.strip("."))


def _is_safe(url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        is_file = parts.scheme in FILE_SCHEMES and not parts.netloc and bool(parts.path.strip("/"))
        return is_file or parts.scheme in ("", "http", "https", "mailto")
    except ValueError:
        return False


def _target(url: object, env: dict[str, str]) -> tuple[str, bool]:
    """A link's escaped address, and whether it is a file of the workspace."""
    path = linked_file(str(url), env["thread_id"])
    return escapeHtml(artifact_url(env["thread_id"], path) if path else str(url)), bool(path)


def _link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, str]) -> str:
    return f'<a href="{_target(tokens[index].attrs["href"], env)[0]}" target="_blank" rel="noopener noreferrer">'


def _image(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, str]) -> str:
    (url, is_file), label = _target(tokens[index].attrs["src"], env), escapeHtml(tokens[index].content)
    if is_file:
        return f'<img src="{url}" alt="{label}">'
    return f'<a href="{url}" target="_blank" rel="noopener noreferrer">{label or url}</a>'


def _cell(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, str]) -> str:
    """Alignment as a class, since the content security policy forbids inline styles."""
    alignment = str(tokens[index].attrs.get("style", "")).partition(":")[2]
    return f'<{tokens[index].tag} class="{alignment}">'


_parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 40})
_parser.validateLink = _is_safe  # type: ignore[method-assign]
for _rule, _render in {"link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell}.items():
    _parser.add_render_rule(_rule, _render)


@functools.lru_cache(maxsize=1024)  # a page shows the same finished texts at every reload
def to_html(text: str, thread_id: str) -> Markup:
    return Markup(_parser.render(text, {"thread_id": thread_id}))


def split_settled(text: str, thread_id: str) -> tuple[int, Markup, Markup]:
    """For text that is still growing: the length and HTML of the blocks that can no longer change, and of the rest."""
    env = {"thread_id": thread_id}
    tokens = _parser.parse(text, env)
    lines = text.split("\n")
    # The last line is unfinished, and may yet turn out to continue the block before it.
    starts = [(at, t.map[0]) for at, t in enumerate(tokens) if t.level == 0 and t.map and t.map[0] < len(lines) - 1]
    token_count, line_count = starts[-1] if starts and "\r" not in text else (0, 0)
    settled, rest = (
        Markup(_parser.renderer.render(part, _parser.options, env))
        for part in (tokens[:token_count], tokens[token_count:])
    )
    return sum(len(line) + 1 for line in lines[:line_count]), settled, rest
