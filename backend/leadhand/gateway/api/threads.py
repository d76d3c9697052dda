"""Threads: create, list, get, follow, stop, export and delete."""

import asyncio
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Header, Response

from leadhand.events import OWNER
from leadhand.gateway.api import views
from leadhand.gateway.api.bodies import NewThread, ThreadSearch
from leadhand.gateway.api.export import as_markdown
from leadhand.gateway.api.files import download_headers
from leadhand.gateway.api.streams import conversation_stream, sse_response
from leadhand.gateway.services import App, ThreadId

router = APIRouter(prefix="/threads", tags=["threads"])


@router.post("")
async def create_thread(app: App, body: NewThread | None = None) -> Response:
    body = body or NewThread()
    wanted = str(body.thread_id) if body.thread_id else None
    thread = await app.manager.create_thread(OWNER, wanted, body.metadata, exist_ok=body.if_exists == "do_nothing")
    return await get_thread(app, thread)


@router.post("/search")
async def search_threads(app: App, body: ThreadSearch | None = None) -> Response:
    """Most recently active first."""
    body = body or ThreadSearch()
    listings = await asyncio.to_thread(app.database.listings, OWNER, body.limit, body.offset)
    return views.json_response([await app.manager.read(listing.id, views.thread) for listing in listings])


@router.get("/{thread_id}")
async def get_thread(app: App, thread: ThreadId) -> Response:
    return views.json_response(await app.manager.read(thread, views.thread))


@router.delete("/{thread_id}", status_code=HTTPStatus.NO_CONTENT)
async def delete_thread(app: App, thread: ThreadId) -> None:
    """Stop its work, and erase it with all its files."""
    await app.runs.delete(thread)


@router.get("/{thread_id}/export")
async def export_thread(app: App, thread: ThreadId) -> Response:
    state = await asyncio.to_thread((await app.manager.subscribe(thread)).catch_up)
    text = await asyncio.to_thread(as_markdown, state)
    return Response(text, media_type="text/markdown", headers=download_headers(state.title, ".md"))


@router.get("/{thread_id}/events")
async def follow_thread(app: App, thread: ThreadId, last_event_id: Annotated[str | None, Header()] = None) -> Response:
    """Everything in the conversation, from its start or from after `Last-Event-ID`. It outlives runs."""
    return sse_response(conversation_stream(await app.manager.subscribe(thread), last_event_id))


@router.post("/{thread_id}/cancel", status_code=HTTPStatus.ACCEPTED)
async def stop_thread(app: App, thread: ThreadId) -> None:
    """Stop every run and task of the conversation."""
    await app.manager.cancel(thread)
