"""What each agent spent its time on, and how much working in parallel saved."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass

from leadhand.state.agent import Activity, Agent, Span, Tree

WORK: tuple[Activity, ...] = ("model", "tool")


def note_activity(agent: Agent, at: float) -> None:
    activity, last = _activity(agent), agent.spans[-1] if agent.spans and agent.spans[-1].end is None else None
    if last and (last.activity, last.tree) == (activity, agent.tree):
        return
    if last:
        last.end = max(at, last.start)
    if activity:
        agent.spans.append(Span(activity, agent.tree, at))


def _activity(agent: Agent) -> Activity | None:
    if agent.phase != "running":
        return "queued" if agent.phase == "queued" else "waiting" if agent.phase == "paused" else None
    if not agent.open_calls:
        return "waiting" if agent.is_led_by_program else "model"
    is_busy = len(agent.open_calls) > len(agent.waits) and not agent.questions
    return "tool" if is_busy else "waiting"


@dataclass(frozen=True)
class Row:
    agent: Agent
    bars: list[tuple[Activity, float, float]]  # each with its start and length

    def seconds(self, *activities: Activity) -> float:
        return sum(length for activity, _, length in self.bars if activity in activities)


@dataclass(frozen=True)
class Timeline:
    """Its clock runs only while some agent is at work, so an hour's wait for an answer takes no room."""

    rows: list[Row]
    seconds: float
    one_by_one: float  # all the agents' model and tool time, added up

    @property
    def saved(self) -> float:
        return max(0, self.one_by_one - self.seconds)


def timeline_of(lead: Agent, tree: Tree, now: float) -> Timeline:
    spans = {
        agent: [(span.activity, span.start, span.end or now) for span in agent.spans if span.tree is tree]
        for agent in lead.subtree()
    }
    clock = _Clock((start, end) for own in spans.values() for activity, start, end in own if activity in WORK)
    rows = [
        Row(agent, [(activity, clock.at(start), clock.at(end) - clock.at(start)) for activity, start, end in own])
        for agent, own in spans.items()
        if own
    ]
    return Timeline(rows, clock.at(now), sum(row.seconds(*WORK) for row in rows))


class _Clock:
    def __init__(self, intervals: Iterable[tuple[float, float]]) -> None:
        self._runs = [(0.0, 0.0, 0.0)]  # each stretch's start and end, and the clock's reading at its start
        for start, end in sorted(intervals):
            last_start, last_end, reading = self._runs[-1]
            if start <= last_end:
                self._runs[-1] = last_start, max(end, last_end), reading
            else:
                self._runs.append((start, end, reading + last_end - last_start))

    def at(self, moment: float) -> float:
        start, end, reading = self._runs[bisect.bisect_right(self._runs, moment, key=lambda run: run[0]) - 1]
        return reading + min(moment, end) - start
