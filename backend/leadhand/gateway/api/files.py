"""Files into and out of a conversation's workspace."""

import asyncio
import contextlib
import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Response, UploadFile
from fastapi.responses import FileResponse, StreamingResponse

from leadhand.errors import NotFound
from leadhand.gateway.api.shapes import JsonResponse, Uploads
from leadhand.gateway.services import App, ThreadId
from leadhand.text import encoding_of
from leadhand.workspace.archive import zipped
from leadhand.workspace.folder import Workspace

router = APIRouter(prefix="/threads/{thread_id}", tags=["files"])
SHOWN_AS_THEY_ARE = {"image/png", "image/jpeg", "image/gif", "image/webp"}
SHOWN_AS_TEXT = {".txt", ".md", ".log", ".json", ".py"}
# An agent may have written the file, so it gets none of the app's rights even if a browser does render it.
INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'; img-src 'self'; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


@router.post("/uploads")
async def upload_files(app: App, thread: ThreadId, files: list[UploadFile]) -> JsonResponse[Uploads]:
    """Store files under uploads/. A name that is taken gets a number: nothing is replaced."""
    paths = await app.runs.upload(thread, [(file.filename or "", file.file) for file in files])
    stored = zip(paths, files, strict=True)
    return JsonResponse(
        {"files": [{"filename": PurePosixPath(path).name, "path": path, "size": file.size} for path, file in stored]}
    )


async def _workspace(app: App, thread: ThreadId) -> Workspace:
    return app.workspaces.of(await app.manager.read(thread, lambda state: state.id))


ThreadFiles = Annotated[Workspace, Depends(_workspace)]


def _held_file(workspace: ThreadFiles, path: str) -> Iterator[tuple[Path, Path]]:
    """The file, and a pin that holds it in place until it has been sent."""
    with contextlib.ExitStack() as stack:
        try:
            pin = stack.enter_context(workspace.pinned_file(file := workspace.existing_file(path)))
            pin.open("rb").close()
        except OSError as error:  # a command has just moved it, or taken away the right to read it
            raise NotFound(f"{path} cannot be read: {error.strerror}.") from error
        yield file, pin


@router.get("/artifacts/{path:path}")
async def download_file(held: Annotated[tuple[Path, Path], Depends(_held_file)], v: str = "") -> Response:
    """`v` changes nothing here. The page sets it to the file's version, so that a changed picture is fetched anew."""
    file, pin = held
    kind, disposition = mimetypes.guess_type(file.name)[0], "inline"
    if file.suffix.lower() in SHOWN_AS_TEXT and (encoding := await asyncio.to_thread(_encoding_of_start, pin)):
        kind = f"text/plain; charset={encoding}"
    elif kind == "image/svg+xml":  # an <img> shows it and runs nothing; opened by itself, it is downloaded
        disposition = "attachment"
    elif kind not in SHOWN_AS_THEY_ARE:
        kind, disposition = "application/octet-stream", "attachment"
    return FileResponse(pin, headers=INERT, media_type=kind, filename=file.name, content_disposition_type=disposition)


@router.get("/archive")
async def download_all(app: App, thread: ThreadId) -> Response:
    title = await app.manager.read(thread, lambda state: state.title)
    content = zipped(app.workspaces.of(thread))
    return StreamingResponse(content, media_type="application/zip", headers=download_headers(title, ".zip"))


def download_headers(title: str, suffix: str) -> dict[str, str]:
    name = re.sub(r"\W+", " ", title).strip()[:60] or "conversation"
    return INERT | {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name + suffix)}"}


def _encoding_of_start(file: Path) -> str | None:
    with file.open("rb") as content:
        encoding = encoding_of(content.read(1_000_000))
    return "utf-8" if encoding in ("ascii", "UTF-8-SIG") else encoding
