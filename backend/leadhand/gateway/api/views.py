"""A conversation's state as the JSON that clients expect."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from fastapi import Response

from leadhand.events import Call, Json, Reply, ToolFinished, TurnEnded, Usage
from leadhand.state.agent import Agent, Mail, Step
from leadhand.state.conversation import Conversation
from leadhand.state.evidence import evidence_of
from leadhand.state.reports import PARTIAL
from leadhand.state.runs import Run


def json_response(content: Any) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


def thread(state: Conversation) -> Json:
    by_task: dict[str, list[Json]] = {}
    for interrupt in interrupts(state):
        by_task.setdefault(interrupt["value"]["task_id"], []).append(interrupt)
    return {
        "thread_id": state.id,
        "created_at": _time(state.lead.created_at),
        "updated_at": _time(state.updated_at),
        "metadata": state.metadata,
        "status": state.status,
        "values": values(state),
        "interrupts": by_task,
    }


def values(state: Conversation) -> Json:
    background = [child for child in state.lead.children if child.is_background]
    return {
        "messages": messages(state.lead),
        "title": state.title,
        "todos": state.lead.todos,
        "async_tasks": {child.id: _async_task(child) for child in background},
        "usage": usage(state.lead.tree.usage),
    }


def final_values(state: Conversation) -> Json:
    return values(state) | ({"__interrupt__": interrupts(state)} if state.askers else {})


def interrupts(state: Conversation) -> list[Json]:
    return [
        {"id": question.id, "value": msgspec.structs.asdict(question) | {"task_id": agent.id}}
        for question, agent in state.questions().values()
    ]


def run(state: Conversation, run: Run) -> Json:
    return {
        "run_id": run.id,
        "thread_id": state.id,
        "assistant_id": run.request.assistant_id,
        "created_at": _time(run.created_at),
        "updated_at": _time(run.updated_at),
        "status": run.status,
        "metadata": run.request.metadata,
        "multitask_strategy": run.request.multitask_strategy,
        "kwargs": {"context": run.request.options},
        "result": run.outcome.result if run.outcome and run.status == "success" else None,
        "stop_reason": run.outcome.reason if run.outcome else None,
        "flags": run.outcome.flags if isinstance(run.outcome, TurnEnded) else [],
        "error": run.outcome.error if run.outcome and run.status == "error" else None,
    }


def run_error(run: Run) -> Json | None:
    return {"error": "RunFailed", "message": run.outcome.error} if run.outcome and run.status == "error" else None


def task(agent: Agent) -> Json:
    outcome = None if agent.is_active else agent.outcome
    return {
        "task_id": agent.id,
        "parent_id": agent.parent.id if agent.parent else None,
        "tool_call_id": agent.call_id or None,
        "description": agent.description,
        "subagent_type": agent.role,
        "status": agent.status,
        "result": outcome.result or None if outcome else None,
        "error": outcome.error or None if outcome else None,
        "stop_reason": outcome.reason if outcome else None,
        "partial": bool(outcome and (outcome.reason in PARTIAL or outcome.status != "completed")),
        "usage": usage(agent.usage),
        "files": agent.files,
        **proof(agent, outcome),
        "todos": agent.todos,
        "unread_messages": sum(not mail.about for mail in agent.inbox),
        "created_at": _time(agent.created_at),
        "updated_at": _time(agent.updated_at),
    }


def proof(agent: Agent, outcome: TurnEnded | None) -> Json:
    return {
        "data": outcome.data if outcome else None,
        "evidence": evidence_of(agent),
        "flags": outcome.flags if outcome else [],
    }


def usage(counts: Usage) -> Json:
    return msgspec.structs.asdict(counts) | {"total_tokens": counts.total_tokens}


def messages(agent: Agent) -> list[Json]:
    found = []
    for entry in agent.history:
        if isinstance(entry, Mail):
            for position, said in enumerate(entry.sent.earlier):
                found.append(_message("human" if said.role == "user" else "ai", f"{entry.id}-{position}", said.text))
            found.append(human_message(entry))
        elif isinstance(entry, Step):
            found.append(ai_message(entry.reply))
            found += [
                tool_message(call, entry.results[call.id]) for call in entry.reply.calls if call.id in entry.results
            ]
    return found


def human_message(mail: Mail) -> Json:
    message = _message("human", mail.id, mail.sent.text)
    if mail.about:
        return message | {"name": "task_notice", "additional_kwargs": {"task_id": mail.about.agent}}
    return message | ({"additional_kwargs": {"files": mail.sent.files}} if mail.sent.files else {})


def ai_message(reply: Reply) -> Json:
    counts = reply.usage
    return _message("ai", reply.id, reply.text) | {
        "additional_kwargs": {"reasoning_content": reply.reasoning} if reply.reasoning else {},
        "response_metadata": {"model_name": reply.model, "finish_reason": reply.finish, "warnings": reply.warnings},
        "tool_calls": [
            {"type": "tool_call", "id": call.id, "name": call.name, "args": call.args} for call in reply.calls
        ],
        "invalid_tool_calls": [],
        "usage_metadata": {name: getattr(counts, name) for name in ("input_tokens", "output_tokens", "total_tokens")},
    }


def tool_message(call: Call, result: ToolFinished) -> Json:
    status = "error" if result.failed else "success"
    return _message("tool", f"{call.id}-result", result.text) | {
        "name": call.name,
        "tool_call_id": call.id,
        "status": status,
    }


def _message(kind: str, message_id: str, text: str) -> Json:
    return {
        "type": kind,
        "id": message_id,
        "content": text,
        "name": None,
        "additional_kwargs": {},
        "response_metadata": {},
    }


def _async_task(agent: Agent) -> Json:
    return {
        "task_id": agent.id,
        "agent_name": agent.role,
        "thread_id": agent.id,
        "run_id": agent.latest_mail.id if agent.latest_mail else None,
        "status": agent.status,
        "created_at": _time(agent.created_at),
        "last_updated_at": _time(agent.updated_at),
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
