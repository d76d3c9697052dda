"""Finding files, by place, name and content."""

import asyncio
import contextlib
import itertools
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import regex
from wcmatch import glob as wildcards

from leadhand.documents.reader import is_document
from leadhand.errors import InvalidInput, NotFound
from leadhand.text import clip, decode
from leadhand.tools.tool import Use, tool
from leadhand.workspace.paths import relative

LISTED = 500
GREP_SECONDS = 20
FLAGS = wildcards.GLOBSTAR | wildcards.MATCHBASE | wildcards.BRACE | wildcards.DOTGLOB


@tool(repeatable=True)
def ls(use: Use, path: str = ".") -> str:
    """List a folder of the workspace."""
    place = _existing(use, path)
    folder = place.parent if place.is_file() else place
    lines = (
        use.workspace.name_of(folder / name) + ("/" if stat.S_ISDIR(facts.st_mode) else f" ({facts.st_size} bytes)")
        for name, facts in use.workspace.entries(folder).items()
        if place in (folder, folder / name)
    )
    return _listing(lines, "The folder is empty.")


@tool(repeatable=True)
def glob(use: Use, pattern: str, path: str = ".") -> str:
    """Find files by name, with a pattern such as *.md or src/**/*.py."""
    return _listing(_matching(use, path, pattern), "No file matches.")


@tool(repeatable=True)
async def grep(use: Use, pattern: str, path: str = ".", glob: str = "*") -> str:
    """Find the lines that match a regular expression, in documents too. Start it with (?i) to ignore case."""
    try:
        expression = regex.compile(pattern, regex.MULTILINE)
    except regex.error as error:
        raise InvalidInput(f"The pattern is not a valid regular expression: {error}.") from None
    names = await asyncio.to_thread(lambda: list(_matching(use, path, glob)))
    documents, unread = await _convert(use, filter(is_document, names))
    deadline = time.monotonic() + GREP_SECONDS

    def hits() -> Iterator[str]:
        for name in names:
            with contextlib.suppress(InvalidInput, NotFound, FileNotFoundError, PermissionError):  # binary, or gone
                text = documents.get(name, "") if is_document(name) else _text(use, name)
                for number, offset, line in _matching_lines(expression, text, deadline):
                    yield f"{name} at offset {offset}: {line}" if name in documents else f"{name}:{number}: {line}"

    try:
        return "\n".join([await asyncio.to_thread(_listing, hits(), "No line matches."), *unread[:10]])
    except TimeoutError:
        raise InvalidInput(f"The search took over {GREP_SECONDS} seconds. Simplify the pattern.") from None


async def _convert(use: Use, names: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The documents' texts, and notes on those that could not be searched."""
    texts: dict[str, str] = {}
    notes: list[str] = []
    deadline = time.monotonic() + GREP_SECONDS
    for name in names:
        if time.monotonic() > deadline:
            return texts, [f"[Time ran out, so documents from {name} on were not searched. Narrow the search.]", *notes]
        try:
            data, _ = await asyncio.to_thread(use.workspace.read, use.workspace.root / name)
            if isinstance(text := await use.kit.documents.read(data, name), str):
                texts[name] = text.replace("\r\n", "\n")
        except (NotFound, FileNotFoundError):  # gone since it was listed
            pass
        except InvalidInput as error:
            notes.append(f"[Not searched: {error}]")
    return texts, notes


def _text(use: Use, name: str) -> str:
    return decode(use.workspace.read(use.workspace.root / name)[0], name)[0].replace("\r\n", "\n")


def _existing(use: Use, path: str) -> Path:
    found = use.workspace.locate(path)
    if found != use.workspace.root and not found.exists():
        raise NotFound(f"There is no {path}.")
    return found


def _matching(use: Use, path: str, pattern: str) -> Iterator[str]:
    top = _existing(use, path)
    if top.is_file():
        return iter([use.workspace.name_of(top)])
    wanted = wildcards.compile(relative(pattern.removeprefix("./"), use.workspace.root.name), flags=FLAGS)
    start = 0 if top == use.workspace.root else len(use.workspace.name_of(top)) + 1
    return (name for name, _ in use.workspace.walk(top) if wanted.match(name[start:]))


def _matching_lines(expression: regex.Pattern[str], text: str, deadline: float) -> Iterator[tuple[int, int, str]]:
    """Each line's number, offset and text. It searches the whole text, which is many times faster than line by line."""
    start, number = 0, 1
    while start < len(text) and (
        hit := expression.search(text, start, timeout=max(0.001, deadline - time.monotonic()))
    ):
        line_start = text.rfind("\n", 0, hit.start()) + 1
        line_end = found if (found := text.find("\n", hit.start())) >= 0 else len(text)
        number += text.count("\n", start, line_start)
        shown = line_start if hit.start() - line_start < 200 else hit.start() - 100  # a paragraph is one long line
        yield number, shown, "…" * (shown > line_start) + clip(text[shown : min(line_end, shown + 301)], 300)
        start, number = line_end + 1, number + 1


def _listing(lines: Iterable[str], when_empty: str) -> str:
    shown = list(itertools.islice(lines, LISTED + 1))
    if len(shown) > LISTED:
        shown[-1] = f"[Only the first {LISTED} are shown. Narrow the search.]"
    return "\n".join(shown) or when_empty
