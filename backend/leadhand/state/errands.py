"""What a conversation owes to other servers. It is folded from the event that incurs it, so no crash loses it."""

from dataclasses import dataclass
from typing import Literal

from leadhand.events import Event, derived_id
from leadhand.state.agent import Agent, Tree

ErrandKind = Literal["webhook", "stop_remote"]


@dataclass(frozen=True, eq=False)
class Errand:
    id: str
    kind: ErrandKind
    cause: Event
    subject: str  # the run to report, or the role of the remote agent to stop


class Owed(dict[str, Errand]):
    def __init__(self) -> None:
        self._last_reports: dict[Tree, Errand] = {}  # since the conversation was last at rest

    def stop(self, agent: Agent, event: Event) -> None:
        """With its role, because a lead's changes from run to run."""
        errand_id = derived_id(agent.id, agent.role)
        self[errand_id] = Errand(errand_id, "stop_remote", event, agent.role)

    def report(self, run_id: str, tree: Tree, event: Event) -> None:
        self[run_id] = self._last_reports[tree] = Errand(run_id, "webhook", event, run_id)

    def note_rest(self, event: Event) -> None:
        """Whoever was told that work goes on must hear of its end, even if no run ends with it."""
        while self._last_reports:
            if (told := self._last_reports.popitem()[1]).cause is not event:
                errand_id = derived_id(told.id, "rest")
                self[errand_id] = Errand(errand_id, "webhook", event, told.subject)
