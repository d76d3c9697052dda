"""Pictures for a model to look at. The log holds only their names."""

import asyncio
import hashlib
from pathlib import Path

from leadhand.documents.reader import Picture
from leadhand.tools.tool import Use
from leadhand.workspace.folder import Workspace


def caption(name: str, picture: Picture) -> str:
    return f"{name} is a picture, shown at {picture.width} by {picture.height} pixels."


def file_of(workspace: Workspace, name: str) -> Path:
    return workspace.aside / "pictures" / name


async def keep(use: Use, picture: Picture) -> str:
    """A copy that no command can reach, so that what was checked is what every later request sends."""

    def save() -> str:
        file = file_of(use.workspace, hashlib.sha256(picture.data).hexdigest()[:32] + picture.suffix)
        file.parent.mkdir(parents=True, exist_ok=True)
        with use.workspace.staged(picture.data) as staged:
            staged.replace(file)
        return file.name

    return await asyncio.to_thread(save)
