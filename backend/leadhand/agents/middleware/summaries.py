"""Keeps a history inside the model's window. Only the model's view shrinks: the log keeps everything."""

import logging

from langchain_core.exceptions import ContextOverflowError, ModelError

from leadhand import events as ev
from leadhand.agents.context import CallModel, Middleware, Request, Response, StartOver, TurnContext
from leadhand.agents.prompts import render
from leadhand.models.failures import ProviderError
from leadhand.models.reply import reply_in
from leadhand.state.agent import Agent, Mail
from leadhand.state.reports import transcript
from leadhand.text import estimate_tokens, head_within
from leadhand.tools.delegation import roster

# Shares of the window
FULL = 0.8
KEPT = 0.2
KEPT_FOR_LATEST = 0.5
PER_SUMMARY_CALL = 0.5
SMALLEST_WINDOW = 1000
ROSTER_LINES = 200
logger = logging.getLogger(__name__)


class Summaries(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        context = request.runtime.context
        size = _size(context)
        if size > context.window * FULL:
            try:
                await _summarise(context, keep_latest=True)
            except ModelError as error:
                logger.warning("No summary was made, so the history goes out whole: %s", error)
        try:
            return await handler(request)
        except ContextOverflowError:
            context.window = max(SMALLEST_WINDOW, min(context.window, size))
            await _summarise(context, keep_latest=True)
            await _summarise(context, keep_latest=False)
            raise


def _size(context: TurnContext) -> int:
    """The next request's tokens: the provider's count for the last one, plus an estimate of what came since."""
    agent = context.turn.agent
    start = agent.summary.covers if agent.summary else 0
    for position in range(len(agent.history) - 1, max(start, agent.summarised_at) - 1, -1):
        if (reply := getattr(agent.history[position], "reply", None)) and reply.usage.input_tokens:
            return int(reply.usage.input_tokens) + estimate_tokens(transcript(agent, position))
    known = context.system_prompt + (agent.summary.text if agent.summary else "")
    return estimate_tokens(known + transcript(agent, start))


def _cut(agent: Agent, start: int, window: int, keep_latest: bool) -> int:
    """Where the kept part begins. A reply and its results are one entry, so they are never parted."""
    cut, kept = len(agent.history), 0
    while keep_latest and cut > start:
        kept += estimate_tokens(transcript(agent, cut - 1, cut))
        if kept > window * (KEPT_FOR_LATEST if cut == len(agent.history) else KEPT):
            break
        cut -= 1
    if cut == len(agent.history) and isinstance(latest := agent.history[-1], Mail) and not latest.about:
        cut -= 1  # a request that has not been read yet is never paraphrased
    return cut


async def _summarise(context: TurnContext, keep_latest: bool) -> None:
    """Raises `StartOver` once a summary is in the log. Returns if there is nothing to gain."""
    turn, agent = context.turn, context.turn.agent
    start = agent.summary.covers if agent.summary else 0
    cut = _cut(agent, start, context.window, keep_latest)
    requests = [mail for mail in agent.working_on if not mail.about and mail in agent.history[:cut]]
    if all(entry in requests for entry in agent.history[start:cut]):
        return
    notes, usage = await _take_notes(
        context, agent.summary.notes if agent.summary else "", transcript(agent, start, cut)
    )
    children = sorted(agent.children, key=lambda child: child.is_active)[-ROSTER_LINES:]
    text = render(
        "summary",
        notes=notes,
        requests=[agent.revisions.get(mail.id, mail.sent.text) for mail in requests],
        todos=agent.todos,
        roster=roster(children) if children else "",
        files=[*turn.state.uploads, *agent.files],
    )
    turn.record(ev.Summarised(agent=agent.id, text=text, notes=notes, covers=cut, usage=usage))
    raise StartOver


async def _take_notes(context: TurnContext, notes: str, history: str) -> tuple[str, ev.Usage]:
    """Work through the history a windowful at a time, since it may be far larger than one."""
    usage = ev.Usage()
    context.turn.announce(ev.new_id(), "Summarising earlier work to make room")
    while history:
        part = head_within(history, int(context.window * PER_SUMMARY_CALL))
        prompt = render("summarise", notes=notes, history=part, words=min(1500, context.window // 16))
        try:
            reply = reply_in(await context.model.ainvoke(prompt))
        except ContextOverflowError:
            if context.window <= SMALLEST_WINDOW:
                raise
            context.window //= 2
            continue
        if not reply.text.strip() or reply.finish == "filtered":
            raise ProviderError("The history is too long for the model, which then wrote no summary of it.")
        notes, usage, history = reply.text.strip(), usage + reply.usage, history[len(part) :]
    return notes, usage
