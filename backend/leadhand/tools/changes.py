"""Which files a command changed, found by comparing the workspace before and after.

Agents share the workspace, so a change may be the work of another whose call ran at the same moment.
"""

import asyncio
import itertools
import math
import os
import time
from collections.abc import Iterator
from functools import cache

from leadhand import events as ev
from leadhand.state.agent import Agent, Step
from leadhand.state.reports import listed
from leadhand.tools.tool import Use
from leadhand.workspace.folder import Workspace, version_of

MAX_FILES = 100_000
CLOCK_SLACK = 0.02  # the kernel dates files by a coarser clock than the log's
WRITING_TOOLS = ("bash", "write_file", "edit_file")

Snapshot = dict[str, os.stat_result]


def snapshot(workspace: Workspace) -> Snapshot | None:
    files = dict(itertools.islice(workspace.walk(workspace.root), MAX_FILES + 1))
    return files if len(files) <= MAX_FILES else None


async def record(use: Use, before: Snapshot | None, began: float) -> list[str]:
    """Put the changes in the log, and give the notes that tell the model of them."""
    after = await asyncio.to_thread(snapshot, use.workspace)
    if before is None or after is None:
        return [f"[The workspace has over {MAX_FILES:,} files, so this command's changes were not recorded.]"]
    versions = await asyncio.to_thread(_differences, before, after)
    for path in use.workspace.added.keys() & versions.keys():  # uploaded meanwhile
        if versions[path] == use.workspace.added[path]:
            del versions[path]
    event = _own_changes(use, versions, after, began) if versions else None
    if not event or not event.versions:
        return []
    use.team.commit(event)  # not through the turn, which may have been stopped
    groups = {
        "Files written": [path for path, version in event.versions.items() if version and path not in event.uncertain],
        "Files deleted": [path for path, version in event.versions.items() if not version],
        "Changed meanwhile, perhaps by another agent": event.uncertain,
        "WARNING: you changed files that another agent has just written, and may have undone its work": [
            f"{path} (agent {victim})" for path, victim in event.overwrote.items()
        ],
    }
    return [f"[{title}: {listed(paths)}]" for title, paths in groups.items() if paths]


def _differences(before: Snapshot, after: Snapshot) -> dict[str, str]:
    old, new = ({path: version_of(facts) for path, facts in each.items()} for each in (before, after))
    return {path: new.get(path, "") for path in new | old if new.get(path) != old.get(path)}


def _own_changes(use: Use, versions: dict[str, str], after: Snapshot, began: float) -> ev.FilesChanged:
    """Of several agents at work when a file changed, it counts for the one whose own words name it."""
    me, state, words_of = use.agent, use.team.state, cache(_words)
    spans = [(other, span) for other in state.agents.values() if other is not me for span in _spans(other, began)]
    event = ev.FilesChanged(agent=me.id, versions={})
    for path, version in versions.items():
        last = state.writes.get(path)
        if last and last.version == version and last.is_certain:
            continue
        start, end = (after[path].st_ctime,) * 2 if version else (began, time.time())
        rivals = {other for other, (since, until) in spans if since - CLOCK_SLACK <= end and start <= until}
        name = path.rpartition("/")[2]
        named_by = {agent for agent in (me, *rivals) if name in words_of(agent)} if rivals else {me}
        if named_by and me not in named_by:
            continue
        event.versions[path] = version
        if named_by != {me}:
            event.uncertain.append(path)
        elif last and _is_unseen_parallel_work(me, last.agent, last.at) and me.seen.get(path) != last.version:
            event.overwrote[path] = last.agent.id
    return event


def _spans(agent: Agent, since: float) -> Iterator[tuple[float, float]]:
    """When each of its calls that can write began and ended, as far back as `since`."""
    for step in (entry for entry in reversed(agent.history) if isinstance(entry, Step)):
        for call in step.reply.calls:
            end = step.results[call.id].at + CLOCK_SLACK if call.id in step.results else math.inf
            if call.name in WRITING_TOOLS and call.id in step.started and end >= since:
                yield step.started[call.id], end
        if any(start < since for start in step.started.values()):
            return


def _words(agent: Agent) -> str:
    """Its commands, and the scripts that it wrote."""
    calls = (call for step in agent.steps() for call in step.reply.calls if call.name in WRITING_TOOLS)
    return "\n".join(str(value) for call in calls for value in call.args.values())


def _is_unseen_parallel_work(me: Agent, writer: Agent, written_at: float) -> bool:
    """What was there when the agent got its brief, or came from its own children, it may be expected to change."""
    return me not in writer.lineage() and written_at >= min((mail.sent.at for mail in me.working_on), default=0)
