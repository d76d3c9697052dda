"""Finding conversations by their words. It matches parts of words too, since Chinese has no spaces to split at."""

import unicodedata
from typing import Any

import sqlalchemy as sa

from leadhand import events as ev
from leadhand.store.schema import passages, threads

MAX_TERMS = 8
AROUND = 30


def folded(text: str) -> str:
    """Without regard to case or to full-width forms."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\0", " ")


def words_of(event: ev.Event) -> str:
    """What a search can find, besides the title: the user's messages, their files' names, and agents' results."""
    match event:
        case ev.MailSent(sender="user"):
            return "\n".join([event.text, *event.files])
        case ev.TurnEnded():
            return event.result
    return ""


def terms_of(query: str) -> list[str]:
    return folded(query[:200]).split()[:MAX_TERMS]


def matching(terms: list[str]) -> sa.ColumnElement[bool]:
    """Every term must be somewhere in the conversation."""
    return sa.and_(sa.true(), *(_passages_with(term).exists() for term in terms))


def first_passage(term: str) -> sa.ScalarSelect[Any]:
    return _passages_with(term).where(passages.c.seq > 0).order_by(passages.c.seq).limit(1).scalar_subquery()


def snippet(passage: str, term: str) -> str:
    start = max(0, folded(passage).find(term) - AROUND)
    return "…" * (start > 0) + " ".join(passage[start : start + 4 * AROUND].split())


def _passages_with(term: str) -> sa.Select[Any]:
    holds = passages.c.folded.contains(term, autoescape=True)
    return sa.select(passages.c.text).where(passages.c.thread_id == threads.c.id, holds)
