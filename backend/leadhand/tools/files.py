"""The file tools."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import regex
from pydantic import NonNegativeInt
from wcmatch.glob import BRACE, DOTGLOB, GLOBSTAR, MATCHBASE, globmatch

from leadhand.errors import InvalidInput, NotFound
from leadhand.text import clip
from leadhand.tools.tool import Result, Use, tool

LISTED = 500
GREP_SECONDS = 20


@tool(repeatable=True)
def ls(use: Use, path: str = ".") -> str:
    """List a folder of the workspace."""
    folder = _existing(use, path)
    entries = [folder] if folder.is_file() else sorted(folder.iterdir()) if folder.is_dir() else []
    name = use.workspace.name_of
    lines = (
        f"{name(entry)}/" if entry.is_dir() else f"{name(entry)} ({entry.lstat().st_size} bytes)" for entry in entries
    )
    return _listing(lines, "The folder is empty.")


@tool(repeatable=True)
def glob(use: Use, pattern: str, path: str = ".") -> str:
    """Find files by name, with a pattern such as *.md or src/**/*.py."""
    return _listing(map(use.workspace.name_of, _matching(use, path, pattern)), "No file matches.")


@tool(repeatable=True)
def grep(use: Use, pattern: str, path: str = ".", glob: str = "*") -> str:
    """Find the lines that match a regular expression. Start it with (?i) to ignore case."""
    deadline = time.monotonic() + GREP_SECONDS

    def hits() -> Iterator[str]:
        expression = regex.compile(pattern, regex.MULTILINE)
        for name in map(use.workspace.name_of, _matching(use, path, glob)):
            with contextlib.suppress(InvalidInput):  # a binary file
                for number, line in _matching_lines(expression, use.workspace.read(name), deadline):
                    yield f"{name}:{number}: {clip(line, 300)}"

    try:
        return _listing(hits(), "No line matches.")
    except regex.error as error:
        raise InvalidInput(f"The pattern is not a valid regular expression: {error}.") from None
    except TimeoutError:
        raise InvalidInput(f"The search took over {GREP_SECONDS} seconds. Simplify the pattern.") from None


@tool(repeatable=True)
def read_file(use: Use, path: str, offset: NonNegativeInt = 0) -> str:
    """Read a text file. A long one comes in parts, each of which ends with the offset of the next."""
    return use.part_of(use.workspace.read(path, use.agent.id) or "The file is empty.", offset)


@tool(repeatable=False)
def write_file(use: Use, path: str, content: str) -> Result:
    """Create a file, or replace all of one."""
    name = use.workspace.write(path, content, use.agent.id)
    return Result(f"Wrote {name}.", files=[name])


@tool(repeatable=False)
def edit_file(use: Use, path: str, old_string: str, new_string: str, replace_all: bool = False) -> Result:
    """Replace text in a file. old_string must occur exactly once, unless replace_all is set."""
    name = use.workspace.edit(path, old_string, new_string, replace_all, use.agent.id)
    return Result(f"Edited {name}.", files=[name])


def _existing(use: Use, path: str) -> Path:
    found = use.workspace.locate(path)
    if found != use.workspace.root and not found.exists():
        raise NotFound(f"There is no {path}.")
    return found


def _matching(use: Use, path: str, pattern: str) -> Iterator[Path]:
    top, flags = _existing(use, path), GLOBSTAR | MATCHBASE | BRACE | DOTGLOB
    if top.is_file():
        return iter([top])
    pattern = pattern.removeprefix("./").lstrip("/")
    return (file for file in use.workspace.walk(top) if globmatch(file.relative_to(top), pattern, flags=flags))


def _matching_lines(expression: regex.Pattern[str], text: str, deadline: float) -> Iterator[tuple[int, str]]:
    """Searches the whole text, which is many times faster than searching it line by line."""
    start, number = 0, 1
    while start < len(text) and (
        hit := expression.search(text, start, timeout=max(0.001, deadline - time.monotonic()))
    ):
        line_start = text.rfind("\n", 0, hit.start()) + 1
        line_end = found if (found := text.find("\n", hit.start())) >= 0 else len(text)
        number += text.count("\n", start, line_start)
        yield number, text[line_start:line_end]
        start, number = line_end + 1, number + 1


def _listing(lines: Iterable[str], when_empty: str) -> str:
    shown = list(itertools.islice(lines, LISTED + 1))
    if len(shown) > LISTED:
        shown[-1] = f"[Only the first {LISTED} are shown. Narrow the search.]"
    return "\n".join(shown) or when_empty
