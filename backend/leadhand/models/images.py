"""The images that tool results carry, read for one request."""

import asyncio
import base64
import re
from collections.abc import Sequence, Set
from pathlib import Path

from langchain_core.messages import BaseMessage, ToolMessage

from leadhand.events import Json
from leadhand.text import well_formed

MOST_IMAGES = 4
LARGEST_BYTES = 20_000_000
_KINDS = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL)
Images = dict[str, list[Json | str]]  # by call id: a content block, or the words that stand in for it


async def load_images(history: Sequence[BaseMessage], quirks: Set[str]) -> Images:
    attached = [
        (message.tool_call_id, Path(path))
        for message in history
        if message.additional_kwargs and isinstance(message, ToolMessage)
        for path in message.additional_kwargs.get("images", ())
    ]
    images: Images = {}
    for position, (call_id, path) in enumerate(attached):
        shown: Json | str
        if "blind" in quirks:
            shown = "this model cannot see images"
        elif f"refused:{call_id}" in quirks:
            shown = "the model's server refused it"
        elif position < len(attached) - MOST_IMAGES:
            shown = f"only the latest {MOST_IMAGES} are; read it again to see it"
        else:
            shown = await asyncio.to_thread(_read, path)
        if isinstance(shown, str):
            shown = f"[The image {well_formed(path.name)} is not shown: {shown}.]"
        images.setdefault(call_id, []).append(shown)
    return images


def _read(path: Path) -> Json | str:
    """The file was checked when the tool ran, but may have changed since."""
    try:
        if path.stat().st_size > LARGEST_BYTES:
            return f"it is larger than {LARGEST_BYTES // 10**6} MB"
        data = path.read_bytes() if path.is_file() else b""
    except OSError:
        return "its file is missing"
    if not (kind := _KINDS.match(data)):
        return "its file no longer holds an image"
    url = f"data:image/{kind.lastgroup};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
