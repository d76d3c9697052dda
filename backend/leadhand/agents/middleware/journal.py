"""Keeps the graph and the log in step: mail comes in, and each reply and result goes out as it lands."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable
from typing import Any, cast

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from leadhand import events as ev
from leadhand.agents.context import CallModel, Middleware, Request, Response, StartOver, TurnContext
from leadhand.agents.messages import result_message
from leadhand.errors import LeadhandError
from leadhand.models.reply import as_message, reply_in
from leadhand.state.agent import Step
from leadhand.text import estimate_tokens, head_within, well_formed
from leadhand.tools.tool import Result, Use, current_use

ToolOutput = ToolMessage | Command[Any]
CallTool = Callable[[ToolCallRequest], Awaitable[ToolOutput]]
UNKNOWN_OUTCOME = (
    "Leadhand restarted while this ran, so whether it took effect is unknown. It was not run again: check first."
)
logger = logging.getLogger(__name__)


class Journal(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = request.runtime.context.turn
        if (step := turn.agent.last_step) and step.open:  # back from a pause or a restart
            return ModelResponse([as_message(step.reply)])
        if turn.read_mail():
            raise StartOver
        try:
            async with asyncio.timeout(None) as turn.model_call:
                response = await handler(request)
        except TimeoutError:
            if not turn.model_call or not turn.model_call.expired():
                raise
            turn.check()
            turn.team.keep_draft(turn.agent)
            raise StartOver from None
        finally:
            turn.model_call = None
        turn.record(ev.Replied(agent=turn.agent.id, reply=reply_in(response.result[0])))
        return response

    async def awrap_tool_call(self, request: ToolCallRequest, handler: CallTool) -> ToolOutput:
        context = cast(TurnContext, request.runtime.context)
        context.turn.check()
        step = cast(Step, context.turn.agent.last_step)
        call_id = cast(str, request.tool_call["id"])
        if call := step.open.get(call_id):
            use = Use(context.turn, context.workspace, call_id, context.room_per_result(len(step.reply.calls)))
            output = await self._run(use, step, request, handler)
            result = await _fit(use, _result_of(output))
            context.turn.record(
                ev.ToolFinished(
                    agent=use.agent.id,
                    call_id=call_id,
                    text=result.text,
                    failed=result.failed,
                    files=result.files,
                    reported=result.reported,
                )
            )
            if isinstance(output, Command):
                return output
        return result_message(call or next(c for c in step.reply.calls if c.id == call_id), step.results[call_id])

    async def _run(self, use: Use, step: Step, request: ToolCallRequest, handler: CallTool) -> ToolOutput | Result:
        if problem := step.open[use.call_id].problem:
            return Result(problem, failed=True)
        if not getattr(request.tool, "repeatable", False):
            if use.call_id in step.started:
                return Result(UNKNOWN_OUTCOME, failed=True)
            use.turn.record(ev.ToolStarted(agent=use.agent.id, call_id=use.call_id))
            await use.turn.saved()
        current_use.set(use)
        try:
            return await handler(request)
        except LeadhandError as error:
            return Result(str(error), failed=True)
        except OSError as error:
            return Result(f"It failed: {error.strerror or type(error).__name__}.", failed=True)
        except Exception as error:
            logger.exception("Tool %s failed", request.tool_call["name"])
            return Result(f"It failed: {error!r}", failed=True)


def _result_of(output: ToolOutput | Result) -> Result:
    if isinstance(output, Result):
        return output
    if isinstance(output, Command):
        messages = output.update.get("messages", []) if isinstance(output.update, dict) else []
        return Result("\n".join(message.text for message in messages if isinstance(message, ToolMessage)))
    facts = output.artifact if isinstance(output.artifact, Result) else Result("")
    return Result(well_formed(str(output.text)), output.status == "error", facts.files, facts.reported)


async def _fit(use: Use, result: Result) -> Result:
    """A result too large for the context goes to a file, and its start and end stand in for it."""
    if estimate_tokens(result.text) <= use.room:
        return result
    head = head_within(result.text, use.room // 2)
    tail = head_within(result.text[::-1], use.room // 4)[::-1]
    try:
        path = await asyncio.to_thread(use.workspace.write, f".results/{use.call_id}.txt", result.text, use.agent.id)
        rest = f"All {len(result.text)} characters are in {path}; this part ends at offset {len(head)}."
    except (OSError, LeadhandError):
        rest = "The whole could not be saved to a file."
    return dataclasses.replace(result, text=f"{head}\n[Cut for length. {rest}]\n{tail}")
