"""Thoughts and tool calls that a server failed to parse, and left in a reply's text."""

import re

OPEN, CLOSE = "<think>", "</think>"
PARSER_ADVICE = (
    "The model's server probably lacks a tool-call parser: start vLLM with --enable-auto-tool-choice "
    "and --tool-call-parser, or llama.cpp with --jinja."
)
_CODE = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|(``?)[^`\n]+\2", re.DOTALL | re.MULTILINE)
_CLOSING = re.compile(f"^{CLOSE}|{CLOSE}$", re.MULTILINE)
_CALL = re.compile(
    r"<tool_call>\s*(?:\{|<function|[\w-]+\s*<arg_key>)|<function=[\w-]+>|\[TOOL_CALLS\]|<｜tool▁calls▁begin｜>"
)


class ThoughtSplitter:
    """Parts the `<think>` block that opens a reply from the text after it, wherever the chunks are cut."""

    def __init__(self) -> None:
        self._held = ""
        self._is_thinking = self._has_thought = self._in_code = False

    def feed(self, piece: str) -> tuple[str, str]:
        """More thought, and more text. Once there is text, all that follows is text."""
        self._held += piece
        if not self._is_thinking:
            start = self._held.lstrip()
            if OPEN.startswith(start):
                return "", ""
            if not start.startswith(OPEN):
                return "", start if self._has_thought else self._held
            self._held, self._is_thinking, self._has_thought = start.removeprefix(OPEN), True, True
        thought = ""
        while CLOSE in self._held:
            thought += self._take(self._held.index(CLOSE))
            if not self._in_code:
                rest, self._held, self._is_thinking = self._held.removeprefix(CLOSE), "", False
                more, text = self.feed(rest)
                return thought + more, text
            thought += self._take(len(CLOSE))
        tag_at = self._held.rfind("<")
        return thought + self._take(tag_at if CLOSE.startswith(self._held[tag_at:]) else len(self._held)), ""

    def rest(self) -> tuple[str, str]:
        return (self._held, "") if self._is_thinking else ("", self._held)

    def _take(self, count: int) -> str:
        taken, self._held = self._held[:count], self._held[count:]
        _, line_break, line = taken.rpartition("\n")
        self._in_code = (self._in_code and not line_break) != bool(line.count("`") % 2)
        return taken


def split_late_thought(text: str) -> tuple[str, str]:
    """A thought that only its end gives away, as when the chat template wrote the opening tag."""
    if CLOSE not in text or not (closing := _CLOSING.search(prose := _without_code(text))):
        return "", text
    start = max(0, prose.rfind(OPEN, 0, closing.start()))
    return text[start : closing.start()].removeprefix(OPEN), text[:start] + text[closing.end() :].lstrip()


def stray_call_at(text: str) -> int | None:
    found = _CALL.search(text) and _CALL.search(_without_code(text))
    return found.start() if found else None


def _without_code(text: str) -> str:
    return _CODE.sub(lambda code: " " * len(code[0]), text)
