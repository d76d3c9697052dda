"""Runs: create, stream, wait, get, list and cancel."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter, Header, Query, Response

from leadhand.errors import InvalidInput
from leadhand.events import OWNER, derived_id
from leadhand.gateway.api import views
from leadhand.gateway.api.bodies import NewRun, StreamModes
from leadhand.gateway.api.streams import run_stream, sse_response
from leadhand.gateway.services import App, Services, ThreadId
from leadhand.runs.service import find_run

router = APIRouter(prefix="/threads/{thread_id}/runs", tags=["runs"])
OptionalHeader = Annotated[str | None, Header()]
_modes = pydantic.TypeAdapter(StreamModes)


@router.post("")
async def create_run(app: App, thread: ThreadId, body: NewRun, idempotency_key: OptionalHeader = None) -> Response:
    run_id = await _start(app, thread, body, idempotency_key)
    response = await get_run(app, thread, run_id)
    response.headers["Content-Location"] = _path(thread, run_id)
    return response


@router.post("/stream")
async def stream_run(app: App, thread: ThreadId, body: NewRun, idempotency_key: OptionalHeader = None) -> Response:
    run_id = await _start(app, thread, body, idempotency_key)
    subscription = await app.manager.subscribe(thread)

    async def events() -> AsyncIterator[bytes]:
        try:
            async for data in run_stream(subscription, run_id, body.stream_mode, body.stream_subgraphs, None):
                yield data
        except (asyncio.CancelledError, GeneratorExit):
            if body.on_disconnect == "cancel":
                await asyncio.shield(app.runs.cancel_run(thread, run_id))
            raise

    query = "&".join(
        [*(f"stream_mode={mode}" for mode in body.stream_mode), f"stream_subgraphs={body.stream_subgraphs}"]
    )
    path = _path(thread, run_id)
    return sse_response(events(), {"Location": f"{path}/stream?{query}", "Content-Location": path})


@router.post("/wait")
async def wait_for_run(app: App, thread: ThreadId, body: NewRun, idempotency_key: OptionalHeader = None) -> Response:
    run_id = await _start(app, thread, body, idempotency_key)
    response = await join_run(app, thread, run_id)
    response.headers.update({"Location": f"{_path(thread, run_id)}/join", "Content-Location": _path(thread, run_id)})
    return response


@router.get("")
async def list_runs(
    app: App, thread: ThreadId, limit: Annotated[int, Query(ge=1)] = 10, offset: Annotated[int, Query(ge=0)] = 0
) -> Response:
    """Newest first."""
    runs = await app.manager.read(
        thread, lambda state: [views.run(state, run) for run in list(state.runs.values())[::-1][offset:][:limit]]
    )
    return views.json_response(runs)


@router.get("/{run_id}")
async def get_run(app: App, thread: ThreadId, run_id: str) -> Response:
    return views.json_response(await app.manager.read(thread, lambda state: views.run(state, find_run(state, run_id))))


@router.get("/{run_id}/join")
async def join_run(app: App, thread: ThreadId, run_id: str) -> Response:
    """Wait for the run to end, and return the thread's values as they then stood."""
    state = await app.runs.join_run(thread, run_id)
    error = views.run_error(state.runs[run_id])
    return views.json_response({"__error__": error} if error else views.final_values(state))


@router.get("/{run_id}/stream")
async def join_run_stream(
    app: App,
    thread: ThreadId,
    run_id: str,
    stream_mode: Annotated[list[str] | None, Query()] = None,
    stream_subgraphs: bool = False,
    last_event_id: OptionalHeader = None,
) -> Response:
    """Replay the run from its start, or from after `Last-Event-ID`, and follow it to its end."""
    try:
        modes = _modes.validate_python(list(filter(None, stream_mode or ())) or ["values", "custom"])
    except pydantic.ValidationError as error:
        raise InvalidInput(f"stream_mode: {error.errors()[0]['msg']}") from None
    await app.manager.read(thread, lambda state: find_run(state, run_id))
    return sse_response(run_stream(await app.manager.subscribe(thread), run_id, modes, stream_subgraphs, last_event_id))


@router.post("/{run_id}/cancel", status_code=HTTPStatus.ACCEPTED)
async def cancel_run(app: App, thread: ThreadId, run_id: str, action: Literal["interrupt"] = "interrupt") -> None:
    """Stop the run and its tasks. Cancelling twice is harmless."""
    await app.runs.cancel_run(thread, run_id)


async def _start(app: Services, thread: str, body: NewRun, idempotency_key: str | None) -> str:
    run_id = derived_id(thread, idempotency_key) if idempotency_key else None
    if body.input is None:
        return await app.runs.resume_run(thread, body.command and body.command.resume, run_id)
    request = app.runs.request(body.assistant_id, body.options, body.multitask_strategy, body.metadata)
    if body.if_not_exists == "create":
        await app.manager.create_thread(OWNER, thread, exist_ok=True)
    *earlier, last = [message.said() for message in body.input.messages]
    return await app.runs.start_run(thread, last.text, request, earlier, run_id)


def _path(thread: str, run_id: str) -> str:
    return f"/api/threads/{thread}/runs/{run_id}"
