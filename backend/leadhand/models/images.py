"""The images that tool results carry, read for one request."""

import asyncio
import base64
from collections.abc import Sequence, Set
from pathlib import Path

from langchain_core.messages import BaseMessage, ToolMessage

from leadhand.events import Json

MOST_IMAGES = 4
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
            shown = f"[The image {path.name} is not shown: {shown}.]"
        images.setdefault(call_id, []).append(shown)
    return images


def _read(path: Path) -> Json | str:
    """The file is Leadhand's own checked copy, which no command can reach."""
    try:
        data = base64.b64encode(path.read_bytes()).decode()
    except OSError:
        return "its file is missing"
    kind = path.suffix[1:].replace("jpg", "jpeg")
    return {"type": "image_url", "image_url": {"url": f"data:image/{kind};base64,{data}"}}
