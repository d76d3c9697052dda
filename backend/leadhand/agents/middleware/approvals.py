"""Holds a call until the user allows it. This is code, so no prompt and no depth of delegation gets around it."""

from leadhand import events as ev
from leadhand.agents.permissions import Permissions
from leadhand.errors import Conflict
from leadhand.text import translatable
from leadhand.tools.tool import Tool, Use


async def approve(use: Use, call: ev.Call, tool: object, permissions: Permissions) -> None:
    """Returns when the call may run."""
    reason = (
        await tool.reason_to_ask(use, tool.parse(call.args)) if isinstance(tool, Tool) and tool.reason_to_ask else ""
    )
    question_id = ev.derived_id("approval", use.agent.id, call.id)
    # It may have been asked before a restart, under other settings.
    is_asked = question_id in [*use.agent.answers, *(question.id for question in use.agent.questions.values())]
    if not reason and not permissions.is_gated(call.name, getattr(tool, "other_name", "")) and not is_asked:
        return
    text = reason or translatable("The settings require approval for this tool.")
    answer = await use.turn.ask(
        ev.Question(question_id, "approval", text, ["approve", "deny"], tool=call.name, args=call.args), call.id
    )
    if answer["action"] != "approve":
        why = f" They said: {answer['reason']}" if answer.get("reason") else ""
        raise Conflict(f"Not run: the user did not allow it. Do not try to do the same in another way.{why}")
