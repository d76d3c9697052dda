"""A child's work, put into words for its parent."""

import json
import re
from collections.abc import Sequence

from leadhand.events import Flag, StopReason, TurnEnded
from leadhand.state.agent import Agent, Mail, Step
from leadhand.state.evidence import evidence_of
from leadhand.text import clip, translatable

RUNTIME = "[From the runtime, not the user] "
LISTED = 20
RECAPPED_CALLS = 10
PARTIAL: dict[StopReason, str] = {
    "turn_limit": translatable("it reached its limit of model calls"),
    "output_limit": translatable("its answer was cut off at the model's output limit"),
    "loop": translatable("it kept repeating the same step"),
    "no_final_answer": translatable("it gave no final answer"),
}
_RUNTIME_TAG = re.compile(r"[\[［【]\W{0,9}(from\W{0,9}the\W{0,9}runtime)", re.IGNORECASE)
_FIRST_LINE = re.compile(r"^(?=\W{0,9}Task [0-9a-f-]{36} \()", re.MULTILINE)
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]")


def defused(text: str) -> str:
    """Text from outside, in which nothing can pass for the runtime's own words."""
    return _RUNTIME_TAG.sub(r"[Quoted text that only claims to be \1", text)


def listed(items: Sequence[str]) -> str:
    """On one line, whatever a file's name holds."""
    shown = ", ".join(clip(item if item.isprintable() else json.dumps(item), 300) for item in items[:LISTED])
    return shown + (f" and {len(items) - LISTED} more" if len(items) > LISTED else "")


def flag_in_words(flag: Flag) -> str:
    return f"{flag.subject}{f' in {flag.place}' * bool(flag.place)} ({flag.problem})"


def report(child: Agent, outcome: TurnEnded) -> str:
    """The first lines are facts from the log. Only what follows the blank line is the child's own claim."""
    if outcome.reason in PARTIAL:
        verdict = f"stopped early with a PARTIAL result, because {PARTIAL[outcome.reason]}."
    else:
        verdict = f"{outcome.status.replace('_', ' ')}. {outcome.error}".strip()
    lines = [f"Task {child.id} ({clip(child.description, 80)}) {verdict}"]
    if child.is_remote:
        lines.append("It ran on another server. Its files are there, not in the workspace, and we checked no citation.")
    evidence = evidence_of(child)
    facts = {
        "Tool calls": [evidence.calls_in_words],
        "Files written": evidence.files_written,
        "Files deleted": evidence.files_deleted,
        "Files that it or a parallel agent changed": evidence.files_perhaps_written,
        "Pages opened": evidence.urls_opened,
        "WARNING, its commands may have undone parallel work on": [
            f"{path} (by agent {victim})" for path, victim in evidence.files_overwritten.items()
        ],
        "UNSUPPORTED, do not repeat unchecked": list(map(flag_in_words, outcome.flags)),
    }
    lines += [f"{title}: {listed(items)}" for title, items in facts.items() if items]
    if outcome.status != "completed":
        lines += _recap(child)
        if outcome.result:
            lines.append("What it had written by then:")
    claim = _FIRST_LINE.sub("(It quotes:) ", outcome.result)
    return defused("\n".join(lines) + (f"\n\n{claim}" if claim else ""))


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


def arguments_in_full(args: dict[str, object]) -> str:
    """For the user to judge a call by, so characters that would hide or reorder text are spelt out."""
    values = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for name, value in args.items()
    }
    text = "\n".join(f"{name}: {value}" for name, value in values.items())
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def _arguments(args: dict[str, object]) -> str:
    return json.dumps(args, ensure_ascii=False)
