"""Reading and writing files."""

import asyncio
from collections.abc import Callable

from pydantic import NonNegativeInt

from leadhand import events as ev
from leadhand.errors import Conflict, InvalidInput
from leadhand.text import clip
from leadhand.tools import pictures
from leadhand.tools.tool import Result, Use, tool
from leadhand.workspace.editing import replaced
from leadhand.workspace.folder import Stale

PAGES = (".html", ".htm", ".xhtml")
SHOWN_AS_TEXT = "[This is the page's text. For its HTML, pass source=true.]\n"


@tool(repeatable=True)
async def read_file(use: Use, path: str, offset: NonNegativeInt = 0, source: bool = False) -> Result:
    """Read text, PDF, Word, Excel, PowerPoint, HTML or a picture. A long file comes in parts, each of which ends
    with the offset of the next. source gives HTML as it is written."""
    workspace = use.workspace
    name = workspace.name_of(file := await asyncio.to_thread(workspace.existing_file, path))
    data, version = await asyncio.to_thread(workspace.read, file)
    as_text = file.suffix.lower() in PAGES and not source and name not in use.agent.changes
    content = await use.kit.documents.read(data, name, keep_html=not as_text)
    if not isinstance(content, str):
        return Result(pictures.caption(name, content), images=[await pictures.keep(use, content)])
    part = use.part_of(content.replace("\r\n", "\n") or "The file is empty.", offset)
    # A later part says nothing of whether the earlier ones still hold.
    return Result(SHOWN_AS_TEXT + part) if as_text else Result(part, read={} if offset else {name: version})


@tool(repeatable=False)
async def write_file(use: Use, path: str, content: str) -> str:
    """Create a file, or replace all of one that you have read."""
    file = use.workspace.locate(path)  # cheaper than the way to a thread and back
    name = use.workspace.name_of(file)
    await _change(use, name, lambda seen: (seen, use.workspace.write(file, content.encode(), expected=seen)))
    return f"Wrote {name}."


@tool(repeatable=False)
async def edit_file(use: Use, path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
    """Replace text in a file. old_string must occur exactly once, unless replace_all is set."""
    file = await asyncio.to_thread(use.workspace.existing_file, path)
    name = use.workspace.name_of(file)

    def edit(seen: str) -> tuple[str, str]:
        """It applies to the file as it now is, so it can lose no one's work."""
        data, version = use.workspace.read(file)
        try:
            edited = replaced(data, name, old_string, new_string, replace_all)
        except InvalidInput:
            if seen not in ("", version):
                raise Stale(version) from None
            raise
        return version, use.workspace.write(file, edited, expected=version)

    return f"Edited {name}.{await _change(use, name, edit)}"


async def _change(use: Use, name: str, write: Callable[[str], tuple[str, str]]) -> str:
    """`write` takes the version that the agent has seen, and gives the versions before and after."""
    async with use.workspace.writing(name):
        seen = use.agent.seen.get(name, "")
        try:
            before, after = await asyncio.to_thread(write, seen)
        except Stale as stale:
            cause = _cause(use, name, stale.version) if seen or name in use.team.state.writes else f"{name} exists"
            advice = f"Read it first{' with source=true' * name.lower().endswith(PAGES)}, or write to another file."
            raise Conflict(f"Not written: {cause}, and you have not read that version. {advice}") from None
        note = f" Since you read it, {_cause(use, name, before)} too." if seen not in ("", before) else ""
        use.team.commit(ev.FilesChanged(agent=use.agent.id, versions={name: after}, in_part=seen != before))
    return note


def _cause(use: Use, name: str, version: str) -> str:
    last = use.team.state.writes.get(name)
    if not last or last.version != version or not last.is_certain:
        return f"a command has changed {name}"
    writer = last.agent
    who = f"agent {writer.id} ({clip(writer.description, 80)})" if writer.parent else "the lead"
    return f"{'you have' if writer is use.agent else f'{who} has'} changed {name}"
