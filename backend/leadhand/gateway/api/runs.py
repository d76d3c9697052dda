"""Runs: create, stream, wait, get, list and cancel."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
import pydantic
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from leadhand.errors import InvalidInput
from leadhand.events import OWNER, derived_id
from leadhand.gateway.api import views
from leadhand.gateway.api.bodies import NewRun, StreamModes
from leadhand.gateway.api.streams import run_stream, sse_response
from leadhand.gateway.services import App, Services, ThreadId
from leadhand.runs.service import find_run
from leadhand.state.conversation import Conversation
from leadhand.state.runs import RunStatus

router = APIRouter(prefix="/threads/{thread_id}/runs", tags=["runs"])
HEARTBEAT_SECONDS = 1
OptionalHeader = Annotated[str | None, Header()]
_modes = pydantic.TypeAdapter(StreamModes)


@router.post("")
async def create_run(app: App, thread: ThreadId, body: NewRun, idempotency_key: OptionalHeader = None) -> Response:
    run_id = await _start(app, thread, body, idempotency_key)
    return _located(await get_run(app, thread, run_id), thread, run_id)


@router.post("/stream")
async def stream_run(app: App, thread: ThreadId, body: NewRun, idempotency_key: OptionalHeader = None) -> Response:
    run_id = await _start(app, thread, body, idempotency_key)
    modes: list[str] = list(body.stream_mode)
    response = await join_run_stream(app, thread, run_id, modes, body.stream_subgraphs, body.on_disconnect == "cancel")
    query = urlencode({"stream_mode": modes, "stream_subgraphs": body.stream_subgraphs}, doseq=True)
    return _located(response, thread, run_id, f"stream?{query}")


@router.post("/wait")
async def wait_for_run(app: App, thread: ThreadId, body: NewRun, idempotency_key: OptionalHeader = None) -> Response:
    run_id = await _start(app, thread, body, idempotency_key)
    return _located(await join_run(app, thread, run_id, body.on_disconnect == "cancel"), thread, run_id, "join")


@router.get("")
async def list_runs(
    app: App,
    thread: ThreadId,
    limit: Annotated[int, Query(ge=1)] = 10,
    offset: Annotated[int, Query(ge=0)] = 0,
    status: RunStatus | None = None,
) -> Response:
    """Newest first."""

    def listed(state: Conversation) -> list[object]:
        runs = [run for run in reversed(state.runs.values()) if status in (None, run.status)]
        return [views.run(state, run) for run in runs[offset:][:limit]]

    return views.json_response(await app.manager.read(thread, listed))


@router.get("/{run_id}")
async def get_run(app: App, thread: ThreadId, run_id: str) -> Response:
    return views.json_response(await app.manager.read(thread, lambda state: views.run(state, find_run(state, run_id))))


@router.get("/{run_id}/join")
async def join_run(app: App, thread: ThreadId, run_id: str, cancel_on_disconnect: bool = False) -> Response:
    """Wait for the run to end, and return the thread's values as they then stood."""
    await app.manager.read(thread, lambda state: find_run(state, run_id))

    async def values_at_the_end() -> AsyncIterator[bytes]:
        ending = asyncio.ensure_future(app.runs.join_run(thread, run_id))
        try:
            while not (await asyncio.wait([ending], timeout=HEARTBEAT_SECONDS))[0]:
                yield b"\n"  # JSON allows it, and clients and proxies give up on a silent connection
        finally:
            ending.cancel()
        error = views.run_error(ending.result().runs[run_id])
        yield msgspec.json.encode({"__error__": error} if error else views.final_values(ending.result()))

    body = _watched(app, thread, run_id, values_at_the_end()) if cancel_on_disconnect else values_at_the_end()
    return StreamingResponse(body, media_type="application/json")


@router.get("/{run_id}/stream")
async def join_run_stream(
    app: App,
    thread: ThreadId,
    run_id: str,
    stream_mode: Annotated[list[str] | None, Query()] = None,
    stream_subgraphs: bool = False,
    cancel_on_disconnect: bool = False,
    last_event_id: OptionalHeader = None,
) -> Response:
    """Replay the run from its start, or from after `Last-Event-ID`, and follow it to its end."""
    try:
        modes = _modes.validate_python(list(filter(None, stream_mode or ())) or ["values", "custom"])
    except pydantic.ValidationError as error:
        raise InvalidInput(f"stream_mode: {error.errors()[0]['msg']}") from None
    await app.manager.read(thread, lambda state: find_run(state, run_id))
    events = run_stream(await app.manager.subscribe(thread), run_id, modes, stream_subgraphs, last_event_id)
    return sse_response(_watched(app, thread, run_id, events) if cancel_on_disconnect else events)


@router.post("/{run_id}/cancel", status_code=HTTPStatus.ACCEPTED)
async def cancel_run(app: App, thread: ThreadId, run_id: str, action: Literal["interrupt"] = "interrupt") -> None:
    """Stop the run and its tasks. Cancelling twice is harmless."""
    await app.runs.cancel_run(thread, run_id)


async def _start(app: Services, thread: str, body: NewRun, idempotency_key: str | None) -> str:
    run_id = derived_id(thread, idempotency_key) if idempotency_key else None
    request = app.runs.request(body.assistant_id, body.options, body.multitask_strategy, body.metadata)
    if body.input is None:
        return await app.runs.resume_run(thread, body.command and body.command.resume, run_id)
    if body.if_not_exists == "create":
        await app.manager.create_thread(OWNER, thread, exist_ok=True)
    *earlier, last = body.input.messages
    if any(message.id for message in earlier):  # some clients send the thread's own messages back with each new one
        known = await app.manager.read(thread, lambda state: {each["id"] for each in views.messages(state.lead)})
        earlier = [message for message in earlier if message.id not in known]
    return await app.runs.start_run(thread, last.content, request, [message.said() for message in earlier], run_id)


async def _watched(app: Services, thread: str, run_id: str, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The body, for a client that wants its leaving to cancel the run."""
    try:
        async for data in body:
            yield data
    except (asyncio.CancelledError, GeneratorExit):
        await asyncio.shield(app.runs.cancel_run(thread, run_id))
        raise


def _located(response: Response, thread: str, run_id: str, reconnect_at: str = "") -> Response:
    """These paths leave out /api, because the SDKs append them to a base URL that has it."""
    response.headers["Content-Location"] = path = f"/threads/{thread}/runs/{run_id}"
    if reconnect_at:
        response.headers["Location"] = f"{path}/{reconnect_at}"
    return response
