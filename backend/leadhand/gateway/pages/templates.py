"""The Jinja environment, its filters, and the headers that every page carries."""

import json
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from starlette.responses import HTMLResponse

import leadhand
from leadhand.events import Call, Usage
from leadhand.gateway.pages.markdown import artifact_url, to_html
from leadhand.state.agent import Agent
from leadhand.state.evidence import evidence_of
from leadhand.state.reports import PARTIAL, arguments_in_full
from leadhand.text import clip

_PACKAGE = Path(leadhand.__file__).parent
FRONTEND = next(folder for folder in (_PACKAGE / "frontend", _PACKAGE.parent.parent / "frontend") if folder.is_dir())
HTMX = json.loads((FRONTEND / "htmx.json").read_text())
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'self'; script-src 'self' {HTMX['cdn']}; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'; object-src 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
STATUS_WORDS = {  # in the order of a tally
    "running": "running",
    "queued": "queued",
    "waiting": "waiting",
    "completed": "done",
    "partial": "partial",
    "failed": "failed",
    "timed_out": "timed out",
    "cancelled": "stopped",
}


def status_word(agent: Agent) -> str:
    is_partial = not agent.is_active and agent.outcome and agent.outcome.reason in PARTIAL
    return STATUS_WORDS["partial" if is_partial else agent.status]


def tally(agents: Iterable[Agent]) -> str:
    counts = Counter(map(status_word, agents))
    return ", ".join(f"{counts[word]} {word}" for word in STATUS_WORDS.values() if counts[word])


def spending(usage: Usage) -> str:
    count = usage.total_tokens
    tokens = f"{count / 1e6:.2f}M" if count >= 1e6 else f"{count / 1e3:.1f}k" if count >= 1e3 else str(count)
    cost = "" if usage.cost is None else f" · ${usage.cost:.{2 if usage.cost >= 0.1 else 4}f}"
    return f"{'~' * usage.estimated}{tokens} tokens{cost}"


def seconds_worked(agent: Agent) -> float:
    return round(agent.seconds_worked_by(time.time()), 1)


def subject(call: Call) -> str:
    """The argument that best says what a call is about."""
    texts = (value for value in (call.args.get("path"), *call.args.values()) if isinstance(value, str))
    return clip(" ".join(next(texts, "")[:200].split()), 70)


environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FRONTEND / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.globals |= {"htmx": HTMX, "PARTIAL": PARTIAL, "artifact_url": artifact_url}
environment.filters |= {each.__name__: each for each in (status_word, tally, spending, seconds_worked, subject, clip)}
environment.filters |= {
    "markdown": to_html,
    "kind": lambda entry: type(entry).__name__,
    "arguments": arguments_in_full,
    "evidence": evidence_of,
    "pretty": lambda value: json.dumps(value, ensure_ascii=False, indent=2),
}


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(environment.get_template(template).render(values), status, HEADERS)
