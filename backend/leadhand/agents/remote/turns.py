"""A turn of a remote agent: look at its thread there, do the one thing that is due, and look again.

Nothing but the log and that thread says what is due, so a broken connection and a restart need no code of their own.
"""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from leadhand import events as ev
from leadhand.agents.conclusion import conclude
from leadhand.agents.messages import text_of
from leadhand.agents.remote.mirror import RETOLD, Mirror, messages_in
from leadhand.agents.remote.questions import question_of, resume_of
from leadhand.agents.remote.server import RemoteThread, Unreachable, is_active, is_leadhand
from leadhand.errors import Conflict
from leadhand.state.agent import HistoryEntry, Mail
from leadhand.state.conversation import NO_CALL
from leadhand.state.reports import PARTIAL, RUNTIME
from leadhand.subagents.errands import end_errand
from leadhand.subagents.turn import Turn
from leadhand.text import clip

INPUT, VIA = "leadhand_input", "leadhand_via"  # in a run's metadata: the last input that it carries, and from where
STEADY_SECONDS = 10  # a stream that held this long was no failed try
LOOK_AGAIN_SECONDS = 1


class RemoteTurn:
    def __init__(self, turn: Turn, remote: RemoteThread, retries: int, via: list[str]) -> None:
        self._turn, self._agent, self._remote, self._retries, self._via = turn, turn.agent, remote, retries, via
        self._mirror = Mirror(turn)
        self._failures = 0

    async def run(self) -> None:
        self._turn.read_mail()
        if any(mail.sent.files for mail in self._agent.working_on):
            raise Conflict(f"{self._remote.name} cannot see uploaded files. Put their text in the message.")
        while not self._turn.revoked:
            try:
                await self._advance()
                self._failures = 0
            except Unreachable as error:
                self._failures += 1
                if self._failures > self._retries:
                    raise
                wait = min(2 ** (self._failures - 1), 60)
                self._turn.announce(
                    self._mirror.draft_id, f"Retry {self._failures} of {self._retries} in {wait} s. {error}"
                )
                await asyncio.sleep(wait)
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                cause = clip(repr(error), 200)
                raise Conflict(f"{self._remote.name} does not speak the LangGraph SDK's dialect: {cause}") from error

    async def _advance(self) -> None:
        runs, thread = await (self._remote.look() if self._agent.sent_away else self._open())
        if self._failures:
            self._turn.announce(self._mirror.draft_id, "")
        self._mirror.take_values(thread["values"])
        self._turn.read_mail()
        if unsent := self._unsent(runs):
            await self._send(unsent, repair=bool(runs) and not is_leadhand(thread))
        elif is_active(runs[0]):
            await self._follow(runs[0]["run_id"])
        elif interrupts := [each for asked in (thread.get("interrupts") or {}).values() for each in asked]:
            await self._relay(interrupts[0], runs)
        elif thread["status"] == "busy" or thread.get("working"):
            await asyncio.sleep(
                LOOK_AGAIN_SECONDS
            )  # its background tasks are at work, and no run's stream tells of that
        else:
            await self._conclude(runs[0], thread)

    async def _open(self) -> tuple[list[ev.Json], ev.Json]:
        team, agent = self._turn.team, self._agent
        if errand := team.state.errands.get(agent.id):  # an earlier turn must stop first, or it would take this along
            await self._remote.stop()
            end_errand(team, errand)
        about = {"subagent_name": agent.role, "parent_thread_id": team.state.id}
        thread = await self._remote.create(about)
        runs, thread = await self._remote.look() if agent.is_remote else ([], thread)
        if (last := _last_input(runs)) and last not in map(_key, agent.history):  # the user has edited it away
            await self._remote.delete()
            runs, thread = [], await self._remote.create(about)
        self._turn.record(ev.TurnSentAway(agent=agent.id, after=next(reversed(messages_in(thread["values"])), "")))
        return runs, thread

    def _unsent(self, runs: list[ev.Json]) -> list[ev.Json]:
        """All that the remote has yet to hear. One that has lost the thread gets the earlier turns too."""
        history, last = self._agent.history, _last_input(runs)
        start = next((position + 1 for position, entry in enumerate(history) if _key(entry) == last), 0)
        own_end = next((entry for entry in history[start:] if start and isinstance(entry, ev.TurnEnded)), None)
        return [message for entry in history[start:] if entry is not own_end for message in _as_messages(entry)]

    async def _send(self, messages: list[ev.Json], repair: bool) -> None:
        await self._turn.saved()
        if repair:
            await self._remote.stop()
            messages = await self._remote.results_owed() + messages
        key = messages[-1]["id"]
        await self._remote.start_run(key, {INPUT: key, VIA: self._via}, input={"messages": messages})

    async def _follow(self, run_id: str) -> None:
        """Until the run ends, or mail can be read: between two steps or, if it interrupts, within a model call."""
        turn, agent, began = self._turn, self._agent, time.monotonic()
        self._mirror.begin_draft()
        try:
            async with (
                asyncio.timeout(None) as interruption,
                contextlib.aclosing(self._remote.events(run_id)) as events,
            ):
                turn.model_call = None if agent.open_calls else interruption
                async for name, data in events:
                    if name == "messages":
                        self._mirror.take_chunk(data[0])
                    elif name == "values":
                        was_at_tools = bool(agent.open_calls)
                        self._mirror.take_values(data)
                        if was_at_tools and turn.read_mail():
                            return
                        turn.model_call = None if agent.open_calls else interruption
        except TimeoutError:
            turn.read_mail()
        finally:
            turn.model_call = None
            if time.monotonic() - began > STEADY_SECONDS:
                self._failures = 0

    async def _relay(self, interrupt: ev.Json, runs: list[ev.Json]) -> None:
        # With the run's id, because LangGraph gives a node's second question the id of its first.
        question_id = ev.derived_id(self._agent.id, runs[0]["run_id"], interrupt["id"])
        answer = await self._turn.ask(question_of(interrupt["value"], question_id), NO_CALL)
        resume = {interrupt["id"]: resume_of(interrupt["value"], answer)}
        await self._remote.start_run(
            question_id, {INPUT: _last_input(runs), VIA: self._via}, command={"resume": resume}
        )

    async def _conclude(self, run: ev.Json, thread: ev.Json) -> None:
        if run["status"] in ("error", "timeout") or thread["status"] == "error":
            raise Conflict(f"{self._remote.name} reports a failure: {await self._remote.failure_of(run)}")
        if "interrupted" in (run["status"], thread["status"]):
            raise Conflict(f"{self._remote.name} stopped it before it had finished.")
        self._mirror.close_calls()
        if self._turn.read_mail():
            return
        if not (step := self._agent.last_step):
            raise Conflict(f"{self._remote.name} gave no reply. Its graph must answer in the `messages` of its state.")
        reply = step.reply
        if not reply.is_final:  # its last tool's result is its answer
            reply = ev.Reply(ev.new_id(), "\n\n".join(result.text for result in step.results.values()))
            self._turn.record(ev.Replied(agent=self._agent.id, reply=reply))

        async def flags(_: str) -> list[ev.Flag]:
            return [ev.Flag(flag["subject"], flag["problem"], flag["place"]) for flag in run.get("flags", ())]

        await conclude(self._turn, reply, flags, run["stop_reason"] if run.get("stop_reason") in PARTIAL else None)


def _last_input(runs: Sequence[ev.Json]) -> str | None:
    return next(filter(None, ((run.get("metadata") or {}).get(INPUT) for run in runs)), None)


def _key(entry: HistoryEntry) -> str:
    return entry.id if isinstance(entry, Mail) else f"event-{getattr(entry, 'seq', '')}"


def _as_messages(entry: HistoryEntry) -> list[ev.Json]:
    match entry:
        case Mail(sent=sent):
            earlier = [{"role": said.role, "content": said.text, "id": RETOLD + ev.new_id()} for said in sent.earlier]
            return [*earlier, {"role": "user", "content": text_of(sent), "id": _key(entry)}]
        case ev.Reminded():
            return [{"role": "user", "content": RUNTIME + entry.text, "id": _key(entry)}]
        case ev.TurnEnded() if entry.result:
            return [{"role": "assistant", "content": entry.result, "id": RETOLD + ev.new_id()}]
    return []
