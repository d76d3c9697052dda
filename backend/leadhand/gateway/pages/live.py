"""Keeps an open page the same as a reload would make it, by sending the pieces that changed.

The macros that render the page render the pieces too. A connection starts with the whole conversation,
so a reconnect needs no cursor and can neither miss nor repeat anything.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from markupsafe import Markup
from sse_starlette import ServerSentEvent

from leadhand import events as ev
from leadhand.gateway.pages.markdown import split_settled
from leadhand.gateway.pages.templates import environment
from leadhand.state.agent import Agent, Step
from leadhand.state.conversation import Conversation
from leadhand.store.feed import Subscription

FRAME_SECONDS = 0.02


class View:
    """One page's view of a conversation, and what that page already shows."""

    def __init__(self, state: Conversation) -> None:
        self.state = state
        self._macros: Any = environment.get_template("conversation.html").module
        self._entries = len(state.lead.history)
        self._step_of = {child: step for step in state.lead.steps() for child in step.children}
        self._settled: dict[Agent, tuple[str, int]] = {}  # a draft's id, and how much of it is on the page for good
        self._regions: dict[str, str] = {}

    def draft(self, agent: Agent) -> tuple[Markup, Markup]:
        """For the macros: the draft's settled blocks, and its growing end."""
        self._settled.pop(agent, None)
        return self._advance(agent)

    def snapshot(self) -> str:
        history = _piece("history", "innerMorph", self._macros.history(self))
        return "".join([history, self._whole_draft(self.state.lead), *self._changed_regions()])

    def update(self, entries: Iterable[ev.Entry]) -> str:
        lead, old_step = self.state.lead, self.state.lead.last_step
        changed: set[Agent] = set()
        writing: set[Agent] = set()
        for entry in entries:
            agent = self.state.agents[entry.agent]
            if isinstance(entry, ev.Delta):
                writing.add(agent)
            elif isinstance(entry, ev.Answered):
                changed.update(self.state.agents.values())
            elif isinstance(entry, ev.TurnPaused | ev.TurnEnded | ev.AgentSpawned):
                changed.update(agent.lineage())
            else:
                changed.add(agent)
        # Rendering a card renders the cards inside it, and its draft.
        outermost = [agent for agent in changed - {lead} if not _is_inside(agent, changed)]
        pieces = [*self._cards(outermost), *self._history(old_step if lead in changed else None)]
        for agent in writing - changed:
            pieces += [] if _is_inside(agent, changed) else self._more_draft(agent)
        if lead in changed:
            pieces.append(self._whole_draft(lead))
        return "".join([*pieces, *(self._changed_regions() if changed else ())])

    def _cards(self, agents: list[Agent]) -> Iterator[str]:
        steps = {self._step_of[agent] for agent in agents if agent in self._step_of}
        for agent in agents:
            if agent.depth > 1 or agent in self._step_of:
                yield _piece(f"task-{agent.id}", "outerMorph", self._macros.card(self, agent))
        for step in steps:
            yield _piece(f"tally-{step.reply.id}", "outerMorph", self._macros.tally(step))

    def _history(self, old_step: Step | None) -> Iterator[str]:
        """Of the entries on the page only the last can change, by getting results and cards."""
        if old_step:
            yield _piece(f"calls-{old_step.reply.id}", "outerMorph", self._macros.calls(old_step))
            if added := [child for child in old_step.children if child not in self._step_of]:
                cards = "".join(self._macros.card(self, child) for child in added)
                yield _piece(f"cards-{old_step.reply.id}", "beforeend", cards)
                yield _piece(f"tally-{old_step.reply.id}", "outerMorph", self._macros.tally(old_step))
        history = self.state.lead.history
        if added_entries := history[self._entries :]:
            yield _piece("history", "beforeend", "".join(self._macros.entry(self, each) for each in added_entries))
        for step in filter(None, [old_step, *self.state.lead.steps(self._entries)]):
            self._step_of |= dict.fromkeys(step.children, step)
        self._entries = len(history)

    def _whole_draft(self, agent: Agent) -> str:
        return _piece(f"draft-{agent.id}", "outerMorph", self._macros.draft(self, agent))

    def _more_draft(self, agent: Agent) -> list[str]:
        draft = agent.draft
        if not draft or not draft.text or self._settled.get(agent, ("", 0))[0] != draft.reply_id:
            return [self._whole_draft(agent)]
        settled, growing = self._advance(agent)
        pieces = [_piece(f"settled-{agent.id}", "beforeend", settled)] if settled else []
        return [*pieces, _piece(f"growing-{agent.id}", "innerMorph", growing)]

    def _advance(self, agent: Agent) -> tuple[Markup, Markup]:
        assert agent.draft
        start = self._settled.get(agent, ("", 0))[1]
        length, settled, growing = split_settled(agent.draft.text[start:], self.state.id)
        self._settled[agent] = (agent.draft.reply_id, start + length)
        return settled, growing

    def _changed_regions(self) -> Iterator[str]:
        for name in ("pending", "dock"):
            html = getattr(self._macros, name)(self)
            if html != self._regions.get(name):
                self._regions[name] = html
                yield _piece(name, "innerMorph", html)


def _is_inside(agent: Agent, rendered: set[Agent]) -> bool:
    return any(above in rendered for above in agent.lineage() if above is not agent and above.parent)


def _piece(target: str, swap: str, html: str) -> str:
    return f'<hx-partial hx-target="#{target}" hx-swap="{swap}">{html.strip()}</hx-partial>'


async def page_updates(subscription: Subscription, rendered_seq: int) -> AsyncIterator[bytes]:
    view = View(subscription.catch_up())
    if view.state.seq != rendered_seq or view.state.working:
        yield ServerSentEvent(view.snapshot(), sep="\n").encode()
    while True:
        await subscription.more()
        began = time.thread_time()
        if html := view.update(subscription.read()):
            yield ServerSentEvent(html, sep="\n").encode()
        # A busy page gets fewer, larger updates, and leaves most of the processor to the agents.
        await asyncio.sleep(max(FRAME_SECONDS, 4 * (time.thread_time() - began)))
