"""One request from the command line: progress on standard error, the answer on standard output."""

import asyncio
import contextlib
import os
import re
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from leadhand import events as ev
from leadhand.errors import InvalidInput
from leadhand.gateway.services import Services
from leadhand.state.agent import Agent
from leadhand.state.reports import PARTIAL, arguments_in_full, flag_in_words
from leadhand.text import clip

NOTICE_SECONDS = 2
FAILED, NEEDS_ANSWER = 1, 3


async def run_in_terminal(app: Services, request: str, files: list[Path]) -> int:
    """Returns the exit code, once the lead and all its background tasks are done."""
    with contextlib.ExitStack() as stack:
        try:
            opened = [(file.name, stack.enter_context(file.open("rb"))) for file in files]
        except OSError as error:
            raise InvalidInput(f"--file {error.filename}: {error.strerror}.") from error
        thread = await app.manager.create_thread(ev.OWNER)
        if opened:
            await app.runs.upload(thread, opened)
    run_id = await app.runs.start_run(thread, request)
    try:
        return await _follow(app, thread, run_id)
    except asyncio.CancelledError:
        await app.manager.cancel(thread)
        raise


async def _follow(app: Services, thread: str, run_id: str) -> int:
    began, last_notice = time.monotonic(), 0.0
    async for entry, state in await app.manager.subscribe(thread):
        agent, now = state.agents[entry.agent], time.monotonic()
        line = _describe(agent, entry)
        if isinstance(entry, ev.Delta) and entry.notice and now - last_notice > NOTICE_SECONDS:
            line, last_notice = entry.notice, now
        if line:
            print(plain(f"{now - began:6.1f}s {'  ' * agent.depth}{line}"), file=sys.stderr, flush=True)
        if isinstance(entry, ev.TurnEnded) and agent is state.lead and entry.result:
            print(plain(entry.result), flush=True)
        if run_id in state.runs and not state.working:
            if not state.askers:
                break
            if not await _answer(app, thread, next(iter(state.questions().values()))[0]):
                print(f"An answer is needed. Give it at /threads/{thread} under `leadhand serve`.", file=sys.stderr)
                return NEEDS_ANSWER
    return 0 if state.lead.status == "completed" else FAILED


async def _answer(app: Services, thread: str, question: ev.Question) -> bool:
    """Ask until the answer is usable. Returns False when there is no more input to read."""
    prompt = "\n".join(
        filter(
            None, [question.tool, arguments_in_full(question.args), f"{question.text} {' / '.join(question.options)}"]
        )
    )
    while sys.stdin.isatty():
        print(plain(f"{prompt}\n> "), end="", file=sys.stderr, flush=True)
        if not (line := await _read_line()):
            break
        try:
            await app.runs.resume_run(thread, {question.id: line.strip()})
            return True
        except InvalidInput as error:
            prompt = str(error)
    return False


async def _read_line() -> str:
    """In a daemon thread, so that Ctrl-C neither goes unheard nor leaves the process waiting for a line."""
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(sys.stdin.fileno(), 65536)), daemon=True).start()
    return (await asyncio.wrap_future(line)).decode(errors="replace")


def _describe(agent: Agent, entry: ev.Entry) -> str:
    name = agent.description or "lead"
    match entry:
        case ev.TurnStarted():
            return f"{name}: running"
        case ev.Replied() if entry.reply.calls:
            return f"{name}: {clip(', '.join(call.name for call in entry.reply.calls), 100)}"
        case ev.Asked():
            return f"{name} asks: {entry.question.text}"
        case ev.TurnEnded():
            partial = f"Partial: {PARTIAL[entry.reason]}." if entry.reason in PARTIAL else ""
            flags = "".join(f"\n        Unsupported: {flag_in_words(flag)}" for flag in entry.flags)
            return f"{name}: {entry.status.replace('_', ' ')}. {entry.error or partial}".strip() + flags
    return ""


def plain(text: str) -> str:
    """A model's text must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)
