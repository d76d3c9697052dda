"""A run's events as rows of a tree, and as plain lines."""

import re
import sys
import time
from collections import Counter
from dataclasses import dataclass, field

from leadhand.events import Flag, Json
from leadhand.library import Event
from leadhand.state.reports import PARTIAL, flag_in_words
from leadhand.text import clip

NOTICE_SECONDS = 2
TROUBLE = ("failed", "timed out", "partial")
STATUSES = {"pending": "queued", "success": "completed", "error": "failed", "interrupted": "cancelled"}  # of runs
STATUSES |= {"started": "running", "resumed": "running"}  # of tasks


def plain(text: str) -> str:
    """A model's text must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


@dataclass(eq=False)
class Row:
    name: str
    lineage: tuple["Row", ...] = ()  # the rows above it, from the lead's
    status: str = "running"
    activity: str = ""
    tokens: int = 0
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None
    message_id: str = ""  # of the reply whose end `activity` shows


class Lines:
    """Keeps a row for each agent, and prints a line for each step."""

    def __init__(self) -> None:
        self.lead = Row("lead")
        self.rows: dict[str | None, Row] = {None: self.lead}
        self._last_notice = 0.0

    def show(self, event: Event) -> None:
        match event.event.partition("|"), event.data:
            case ("messages", _, task_id), [{"type": "AIMessageChunk"} as chunk, _] if chunk["content"]:
                if row := self.rows.get(task_id or None):
                    earlier = row.activity if row.message_id == chunk["id"] else ""
                    row.activity, row.message_id = (earlier + chunk["content"])[-200:], chunk["id"]
            case ("updates", _, _), {"model": {"messages": [reply]}}:
                self._replied(self.lead, reply)
            case ("run", _, _), {"status": "success", "stop_reason": None} as run:
                if self.lead.status == "running":  # otherwise it only carried an answer to a background task
                    self._became(self.lead, "waiting", run)
            case ("run", _, _), run:
                self._became(self.lead, run["status"], run)
            case ("custom", _, _), news:
                self._hear(news)

    def say(self, text: str) -> None:
        print(plain(text), file=sys.stderr, flush=True)

    def step(self, row: Row, words: str, is_trouble: bool = False) -> None:
        self.say(f"{time.monotonic() - self.lead.began:6.1f}s {'  ' * len(row.lineage)}{row.name}: {one_line(words)}")

    def stop(self, keep: bool = False) -> None:
        """Give the screen back until the next event. Lines never take it."""

    def _hear(self, news: Json) -> None:
        if news["task_id"] not in self.rows:
            parent = self.rows.get(news.get("parent_task_id"), self.lead)
            self.rows[news["task_id"]] = Row(one_line(news.get("description", "task")), (*parent.lineage, parent))
        row = self.rows[news["task_id"]]
        match news["type"]:
            case "task_running":
                self._replied(row, news["message"])
            case "question":
                row.activity = f"asks: {news['question']['text']}"
                self.step(row, row.activity)
            case "model_notice":
                row.activity = news["message"]
                if time.monotonic() - self._last_notice > NOTICE_SECONDS:
                    self._last_notice = time.monotonic()
                    self.step(row, row.activity)
            case kind if kind.startswith("task_"):
                self._became(row, kind.removeprefix("task_"), news)

    def _replied(self, row: Row, message: Json) -> None:
        row.tokens += message.get("usage_metadata", {}).get("total_tokens", 0)
        if calls := message.get("tool_calls"):
            counts = Counter(call["name"] for call in calls)
            names = clip(", ".join(f"{name} ({n})" if n > 1 else name for name, n in counts.items()), 100)
            subject = next(iter(calls[0]["args"].values()), "") if len(calls) == 1 else ""
            row.activity = f"{names} {subject}"[:200]
            self.step(row, names)

    def _became(self, row: Row, status: str, facts: Json) -> None:
        if row.status == "queued" and row is not self.lead:
            row.began = time.monotonic()
        cut = PARTIAL.get(facts.get("stop_reason", ""))
        row.status = "partial" if cut else STATUSES.get(status, status.replace("_", " "))
        row.ended = None if row.status == "running" else time.monotonic()
        why = cut or facts.get("error") or ""
        if row.status != "waiting":
            row.activity = why
        if row.status != "queued":
            self.step(row, f"{row.status}: {why}" if why else row.status, row.status in TROUBLE)
        for flag in facts.get("flags", ()):
            self.step(row, f"unsupported: {flag_in_words(Flag(**flag))}", is_trouble=True)
