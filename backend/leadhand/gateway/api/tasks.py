"""A conversation's tasks: list, read, steer, stop and retry."""

from http import HTTPStatus

from fastapi import APIRouter, Response

from leadhand.gateway.api import views
from leadhand.gateway.api.bodies import TaskMessage
from leadhand.gateway.services import App, ThreadId

router = APIRouter(prefix="/threads/{thread_id}/tasks", tags=["tasks"])


@router.get("")
async def list_tasks(app: App, thread: ThreadId) -> Response:
    return views.json_response(await app.manager.read(thread, lambda state: list(map(views.task, state.tasks))))


@router.get("/{task_id}")
async def get_task(app: App, thread: ThreadId, task_id: str) -> Response:
    """The task, with all its messages."""
    task = await app.manager.read(
        thread, lambda state: views.task(state.task(task_id)) | {"messages": views.messages(state.task(task_id))}
    )
    return views.json_response(task)


@router.post("/{task_id}/messages", status_code=HTTPStatus.ACCEPTED)
async def steer_task(app: App, thread: ThreadId, task_id: str, body: TaskMessage) -> dict[str, str]:
    """A running task reads the message at its next step, or at once with `interrupt`. One that has ended goes on."""
    return {"message_id": await app.manager.send(thread, task_id, body.text, steer=True, interrupt=body.interrupt)}


@router.post("/{task_id}/cancel", status_code=HTTPStatus.ACCEPTED)
async def cancel_task(app: App, thread: ThreadId, task_id: str) -> None:
    await app.manager.cancel(thread, task_id)


@router.post("/{task_id}/retry", status_code=HTTPStatus.ACCEPTED)
async def retry_task(app: App, thread: ThreadId, task_id: str) -> dict[str, str]:
    return {"message_id": await app.manager.retry(thread, task_id)}
