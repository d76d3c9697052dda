"""The page's routes. Its buttons that need no form post straight to the API."""

import asyncio
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile
from fastapi.responses import PlainTextResponse, RedirectResponse

from leadhand.errors import InvalidInput
from leadhand.events import OWNER, derived_id, new_id
from leadhand.gateway.api.files import INERT
from leadhand.gateway.api.streams import sse_response
from leadhand.gateway.pages.live import View, page_updates
from leadhand.gateway.pages.templates import page
from leadhand.gateway.services import App, Services, ThreadId
from leadhand.runs.service import Strategy
from leadhand.state.conversation import Conversation
from leadhand.state.reports import transcript

router = APIRouter()
LISTED_CONVERSATIONS = 50
Text = Annotated[str, Form()]
Flag = Annotated[bool, Form()]
Skipped = Annotated[int, Query(ge=0, le=10**9)]


@router.get("/")
async def new_conversation(app: App, older: Skipped = 0) -> Response:
    return await _chat_page(app, Conversation(new_id()), older)


@router.get("/threads/{thread_id}")
async def conversation(app: App, thread: ThreadId, older: Skipped = 0) -> Response:
    return await _chat_page(app, (await app.manager.subscribe(thread)).catch_up(), older)


@router.get("/threads/{thread_id}/live")
async def live_updates(app: App, thread: ThreadId, seq: int = 0) -> Response:
    return sse_response(page_updates(await app.manager.subscribe(thread), seq))


@router.post("/threads/{thread_id}/messages")
async def send_message(
    app: App,
    thread: ThreadId,
    request: Request,
    text: Text = "",
    files: Annotated[list[UploadFile] | None, File()] = None,
    nonce: Text = "",
    assistant: Text = "lead_agent",
    review: Flag = False,
    strategy: Annotated[Strategy, Form()] = "steer",
) -> Response:
    """The same nonce twice, from a double click or a retry, sends one message."""
    uploads = [(file.filename, file.file) for file in files or () if file.filename]
    if not text.strip() and not uploads:
        raise InvalidInput("Write a message or attach a file first.")
    run = app.runs.request(assistant, {"review_delegations": review}, strategy)
    run_id = derived_id(thread, nonce or new_id())
    await app.manager.create_thread(OWNER, thread, exist_ok=True)
    if uploads and not await app.manager.read(thread, lambda state: run_id in state.mail):
        await app.runs.upload(thread, uploads)
    await app.runs.start_run(thread, _typed(text), run, run_id=run_id)

    path = f"/threads/{thread}"
    if "hx-request" not in request.headers:
        return RedirectResponse(path, HTTPStatus.SEE_OTHER)
    is_there = path in request.headers.get("hx-current-url", "")
    return Response(status_code=HTTPStatus.NO_CONTENT, headers={} if is_there else {"HX-Redirect": path})


@router.post("/threads/{thread_id}/answers/{question_id}", status_code=HTTPStatus.NO_CONTENT)
async def answer(app: App, thread: ThreadId, question_id: str, choice: Text = "", text: Text = "") -> None:
    """`choice` is the button that was pressed, and `text` what was typed: an answer, a brief, or why not."""
    given: Any = choice or _typed(text)
    question = await app.manager.read(thread, lambda state: state.questions().get(question_id, (None,))[0])
    if question and question.kind == "review":
        given = {"action": choice, "brief": _typed(text)}
    elif question and question.kind == "approval":
        given = {"action": choice, "reason": text}
    await app.runs.resume_run(thread, {question_id: given})


@router.post("/threads/{thread_id}/tasks/{task_id}/messages", status_code=HTTPStatus.NO_CONTENT)
async def steer(app: App, thread: ThreadId, task_id: str, text: Text = "", interrupt: Flag = False) -> None:
    await app.manager.send(thread, task_id, _typed(text), steer=True, interrupt=interrupt)


@router.get("/threads/{thread_id}/tasks/{task_id}/transcript")
async def task_transcript(app: App, thread: ThreadId, task_id: str) -> Response:
    return PlainTextResponse(
        await app.manager.read(thread, lambda state: transcript(state.task(task_id))), headers=INERT
    )


async def _chat_page(app: Services, state: Conversation, older: int) -> Response:
    listings = await asyncio.to_thread(app.database.listings, OWNER, LISTED_CONVERSATIONS + 1, older)
    return await asyncio.to_thread(
        page,
        "chat.html",
        view=View(state),
        conversations=listings[:LISTED_CONVERSATIONS],
        older=older + LISTED_CONVERSATIONS if len(listings) > LISTED_CONVERSATIONS else None,
        assistants=app.manager.roles,
        model=app.models.default,
        local=app.models.local.get(app.models.default),
        settings=app.settings,
    )


def _typed(text: str) -> str:
    return text.replace("\r\n", "\n")  # forms send every line break as CRLF
