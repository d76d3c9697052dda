"""Delegating and waiting, in one call."""

import asyncio
from collections.abc import Callable

from pydantic import NonNegativeInt

from leadhand.events import Json
from leadhand.state.reports import report, transcript
from leadhand.subagents import commands
from leadhand.tools import delegation, schemas
from leadhand.tools.tool import Result, Use, tool


@tool(repeatable=True)
async def task(
    use: Use, description: str, prompt: str, subagent_type: str = "general-purpose", result_schema: Json | None = None
) -> Result:
    """Hand one piece of work to a subagent and get its result. Calls in the same reply run in parallel.
    description is a title of a few words. prompt is the whole brief: the subagent sees nothing else.
    With result_schema, a JSON Schema, the result is JSON that was checked against it."""
    if result_schema:
        await asyncio.to_thread(schemas.check_schema, result_schema)
    role = subagent_type or "general-purpose"
    mail = await delegation.start(use, role, description, prompt, awaited=True, schema=result_schema or None)
    await commands.wait(use.team, use.agent.waits[use.call_id])
    assert mail.outcome
    text = delegation.edit_note(mail, prompt) + report(use.team.state.agents[mail.sent.agent], mail.outcome)
    return Result(text, failed=mail.outcome.status != "completed")


def prepared(
    use: Use, description: str, prompt: str, subagent_type: str, result_schema: Json | None
) -> Callable[[], object]:
    """What starts the subagent of a `task` call that needs no review, once it is sure that nothing would refuse it."""
    if result_schema:
        schemas.check_schema(result_schema)
    delegation.check_start(use, role := subagent_type or "general-purpose", prompt)
    return lambda: delegation.launch(use, role, description, prompt, awaited=True, schema=result_schema or None)


@tool(repeatable=True)
async def read_task_transcript(use: Use, task_id: str, offset: NonNegativeInt = 0) -> str:
    """Read all that a subagent said and did, if its result leaves something out."""
    return use.part_of(transcript(delegation.find(use, task_id)), offset)
