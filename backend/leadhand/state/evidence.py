"""What a task and the tasks under it really did, as the runtime recorded it."""

from collections import Counter
from dataclasses import dataclass

from leadhand import events as ev
from leadhand.state.agent import Agent


@dataclass(frozen=True, slots=True)
class Write:
    """The latest change to a file."""

    agent: Agent
    version: str
    at: float
    is_certain: bool


@dataclass(frozen=True)
class Evidence:
    tool_calls: dict[str, int]
    failed_calls: int
    files_written: list[str]
    files_deleted: list[str]
    files_perhaps_written: list[str]  # changed while its command and another agent's both ran
    files_overwritten: dict[str, str]  # by a command, unread; with the id of the agent whose work that was
    urls_opened: list[str]
    urls_listed: list[str]  # by a search, and not opened

    @property
    def calls_in_words(self) -> str:
        counts = ", ".join(f"{name} {count}" for name, count in self.tool_calls.items()) or "none"
        return counts + (f" ({self.failed_calls} failed)" if self.failed_calls else "")


def note_call(agent: Agent, call: ev.Call, result: ev.ToolFinished) -> None:
    agent.calls_made[call.name] += 1
    agent.calls_failed += result.failed
    agent.urls_opened += result.opened
    agent.urls_listed += result.listed
    agent.just_read |= result.read


def note_changes(agent: Agent, event: ev.FilesChanged, writes: dict[str, Write]) -> None:
    uncertain = set(event.uncertain)
    for path, version in event.versions.items():
        writes[path] = Write(agent, version, event.at, path not in uncertain)
        if path in uncertain:
            agent.changes.setdefault(path, "perhaps")
            continue
        agent.changes[path] = "written" if version else "deleted"
        agent.just_read.pop(path, None)
        if not event.in_part and path not in event.overwrote:
            agent.seen[path] = version
    agent.overwrote |= event.overwrote


def evidence_of(task: Agent) -> Evidence:
    agents = list(task.subtree())
    changes = {path: kind for agent in agents for path, kind in agent.changes.items()}
    changes |= {path: "written" for agent in agents for path in agent.files if changes[path] == "perhaps"}
    opened = {url: None for agent in agents for url in agent.urls_opened}
    return Evidence(
        dict(sum((agent.calls_made for agent in agents), Counter())),
        sum(agent.calls_failed for agent in agents),
        [path for path, kind in changes.items() if kind == "written"],
        [path for path, kind in changes.items() if kind == "deleted"],
        [path for path, kind in changes.items() if kind == "perhaps"],
        {path: victim for agent in agents for path, victim in agent.overwrote.items()},
        list(opened),
        list({url: None for agent in agents for url in agent.urls_listed if url not in opened}),
    )
