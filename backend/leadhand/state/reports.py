"""A child's work, put into words for its parent."""

import json

from leadhand.events import StopReason, TurnEnded
from leadhand.state.agent import Agent, Mail, Step
from leadhand.text import clip

LISTED_FILES = 20
RECAPPED_CALLS = 10
PARTIAL: dict[StopReason, str] = {
    "turn_limit": "it reached its limit of model calls",
    "output_limit": "its answer was cut off at the model's output limit",
    "loop": "it kept repeating the same step",
    "no_final_answer": "it gave no final answer",
}


def report(child: Agent, outcome: TurnEnded) -> str:
    """The first lines are facts from the log. Only what follows the blank line is the child's own claim."""
    if outcome.reason in PARTIAL:
        verdict = f"stopped early with a PARTIAL result, because {PARTIAL[outcome.reason]}."
    else:
        verdict = f"{outcome.status.replace('_', ' ')}. {outcome.error}".strip()
    lines = [f"Task {child.id} ({clip(child.description, 80)}) {verdict}"]
    if files := child.files_of_subtree():
        more = f" and {len(files) - LISTED_FILES} more" if len(files) > LISTED_FILES else ""
        lines.append(f"Files written: {', '.join(files[:LISTED_FILES])}{more}")
    if outcome.status != "completed":
        lines += _recap(child)
        if outcome.result:
            lines.append("What it had written by then:")
    return "\n".join(lines) + (f"\n\n{outcome.result}" if outcome.result else "")


def _recap(child: Agent) -> list[str]:
    done = [(c, step.results[c.id]) for step in child.steps() for c in step.reply.calls if c.id in step.results]
    return [
        f"It called {call.name}({clip(_arguments(call.args), 100)}): {clip(' '.join(result.text.split()), 300)}"
        for call, result in done[-RECAPPED_CALLS:]
    ]


def written_so_far(agent: Agent) -> str:
    return "\n\n".join(text for step in agent.steps(agent.turn_start) if (text := step.reply.text.strip()))


def transcript(agent: Agent, start: int = 0, end: int | None = None) -> str:
    """A stretch of the agent's history as plain text."""
    parts = []
    for entry in agent.history[start:end]:
        if isinstance(entry, Mail):
            parts += [f"## Earlier, from the {said.role}\n{said.text}" for said in entry.sent.earlier]
            parts.append(f"## Input\n{agent.revisions.get(entry.id, entry.sent.text)}")
        elif isinstance(entry, Step):
            if entry.reply.text:
                parts.append(f"## Reply\n{agent.revisions.get(entry.reply.id, entry.reply.text)}")
            for call in entry.reply.calls:
                result = entry.results[call.id].text if call.id in entry.results else "(still running)"
                parts.append(f"## {call.name}({_arguments(call.args)})\n{agent.revisions.get(call.id, result)}")
        elif isinstance(entry, TurnEnded) and entry.error:
            parts.append(f"## {entry.status}\n{entry.error}")
    return "\n\n".join(parts)


def _arguments(args: dict[str, object]) -> str:
    return json.dumps(args, ensure_ascii=False)
