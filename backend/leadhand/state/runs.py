"""Runs, as API clients see them: each spans the lead's work from an input or an answer to its end or pause."""

from dataclasses import dataclass
from typing import Literal

from leadhand.events import Ending, Event, RunRequest, TurnEnded
from leadhand.state.agent import Tree
from leadhand.state.errands import Owed

RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
RUN_STATUS: dict[Ending, RunStatus] = {
    "completed": "success",
    "failed": "error",
    "cancelled": "interrupted",
    "timed_out": "timeout",
}


@dataclass(slots=True)
class Run:
    id: str
    request: RunRequest
    tree: Tree  # the work that cancelling the run stops
    first_seq: int
    created_at: float
    updated_at: float
    status: RunStatus = "pending"
    outcome: TurnEnded | None = None
    webhook_error: str | None = None  # empty once it is delivered

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")


class Runs(dict[str, Run]):
    def __init__(self, errands: Owed) -> None:
        self._errands = errands
        self.running: list[Run] = []

    def has_ended(self, run_id: str) -> bool:
        """False too in a fold that has not yet reached the run's start."""
        return run_id in self and self[run_id].is_over

    def add(self, run_id: str, tree: Tree, event: Event, request: RunRequest | None = None) -> Run:
        self[run_id] = Run(run_id, request or tree.request, tree, event.seq, event.at, event.at)
        return self[run_id]

    def start(self, run_id: str, tree: Tree, event: Event) -> None:
        run = self.get(run_id) or self.add(run_id, tree, event)
        run.status, run.tree, run.updated_at = "running", tree, event.at
        self.running.append(run)

    def end(self, run: Run, event: Event) -> None:
        """A pause counts as success, as it does on LangGraph's own server."""
        run.outcome = event if isinstance(event, TurnEnded) else None
        run.status = RUN_STATUS[run.outcome.status] if run.outcome else "success"
        run.updated_at = event.at
        if run.request.webhook:
            self._errands.report(run.id, run.tree, event)

    def end_running(self, event: Event) -> None:
        for run in self.running:
            self.end(run, event)
        self.running.clear()
