"""The web tools."""

from typing import Annotated

from pydantic import Field

from leadhand.text import clip
from leadhand.tools import pictures
from leadhand.tools.tool import Result, Use, tool


@tool(repeatable=True)
async def web_search(use: Use, query: Annotated[str, Field(min_length=1)]) -> Result:
    """Search the web. Open a result with web_fetch before you rely on it."""
    hits = await use.kit.web.search(query)
    text = "\n\n".join(f"{hit.title}\n{hit.url}\n{clip(hit.snippet, 500)}" for hit in hits)
    return Result(text or "Nothing was found. Try other words.", listed=[hit.url for hit in hits])


@tool(repeatable=True)
async def web_fetch(use: Use, url: str) -> Result:
    """Read a web page's main text, or a document or picture on the web."""
    page = await use.kit.web.fetch(url)
    content = await use.kit.documents.read(page.data, page.name, media_type=page.media_type, url=page.url)
    opened = list(dict.fromkeys([page.url, url.strip()] if "://" in url else [page.url]))
    if isinstance(content, str):
        return Result(f"From {page.url}\n\n{content}", opened=opened)
    return Result(pictures.caption(page.url, content), images=[await pictures.keep(use, content)], opened=opened)
