"""A stretch of work: what a log line, a span and a histogram each describe."""

from dataclasses import dataclass, field
from typing import Literal

from opentelemetry.trace import INVALID_SPAN, Span

from leadhand.events import Usage
from leadhand.state.agent import Agent
from leadhand.state.conversation import Conversation

Kind = Literal["run", "lead_turn", "task", "model_call", "tool_call"]


@dataclass(slots=True)
class Work:
    kind: Kind
    name: str  # of the role, model or tool
    ids: dict[str, str]
    start: float
    seconds: float = 0
    status: str = ""
    reason: str = ""
    usage: Usage = field(default_factory=Usage)
    span: Span = INVALID_SPAN
    step_start: float = 0  # of a turn: when its present model call, or batch of tool calls, began
    calls: dict[str, "Work"] = field(default_factory=dict)  # of a turn: the open calls that set a child to work


def ids_of(agent: Agent, state: Conversation) -> dict[str, str]:
    """A task keeps the id of the run that set it off, since it can outlive that run."""
    if agent.parent:
        return {"thread_id": state.id, "run_id": agent.tree.id, "task_id": agent.id}
    return {"thread_id": state.id, "run_id": next((run.id for run in state.runs.running), agent.tree.id)}
