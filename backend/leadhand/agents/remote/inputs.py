"""Which of an agent's inputs its remote thread has yet to hear."""

from collections.abc import Collection

from leadhand import events as ev
from leadhand.agents.messages import text_of
from leadhand.agents.remote.mirror import RETOLD
from leadhand.state.agent import Agent, HistoryEntry, Mail
from leadhand.state.reports import RUNTIME

INPUT = "leadhand_input"  # in a run's metadata: the last input that it carries


def input_of(run: ev.Json) -> str | None:
    return (run.get("metadata") or {}).get(INPUT)


def key_of(entry: HistoryEntry) -> str:
    """The id that it has there."""
    return entry.id if isinstance(entry, Mail) else f"event-{getattr(entry, 'seq', '')}"


def unsent(agent: Agent, runs: list[ev.Json], message_ids: Collection[str]) -> list[ev.Json]:
    """A server that has lost the thread gets the earlier turns too.

    A run that was cancelled in the queue, or that failed at once, has not added its input to the thread.
    """
    this_turn = set(map(key_of, agent.history[agent.turn_start :]))
    counted = (run for run in runs if run["status"] not in ("error", "timeout") or input_of(run) in this_turn)
    heard = {*message_ids, *(input_of(run) for run in counted if run["status"] != "interrupted")}
    start = max((position + 1 for position, entry in enumerate(agent.history) if key_of(entry) in heard), default=0)
    rest = agent.history[start:]
    own_end = next((entry for entry in rest if start and isinstance(entry, ev.TurnEnded)), None)
    return [message for entry in rest if entry is not own_end for message in _as_messages(entry)]


def _as_messages(entry: HistoryEntry) -> list[ev.Json]:
    key = key_of(entry)
    match entry:
        case Mail(sent=sent):
            earlier = [(said.role, said.text, f"{RETOLD}{key}-{n}") for n, said in enumerate(sent.earlier)]
            parts = [*earlier, ("user", text_of(sent), key)]
        case ev.Reminded():
            parts = [("user", RUNTIME + entry.text, key)]
        case ev.TurnEnded() if entry.result:
            parts = [("assistant", entry.result, RETOLD + key)]
        case _:
            parts = []
    return [{"role": role, "content": text, "id": message_id} for role, text, message_id in parts]
