"""Replacing text in a file's bytes, keeping its encoding and line ends."""

import re

from leadhand.errors import InvalidInput
from leadhand.text import decode


def replaced(data: bytes, name: str, old: str, new: str, everywhere: bool) -> bytes:
    try:
        text, encoding = decode(data, name, "strict")
    except UnicodeDecodeError:
        raise InvalidInput(f"{name} has bytes that are not valid text, which an edit would lose.") from None
    if "\r\n" in text and (old not in text or "\n" not in old):
        old, new = (re.sub(r"\r?\n", "\r\n", each) for each in (old, new))
    count = text.count(old) if old else 0
    if count != 1 and not (count and everywhere):
        advice = "Add lines around it, or set replace_all." if count else "Read the file and copy it exactly."
        raise InvalidInput(f"old_string occurs {count} times in {name}. {advice}")
    try:
        return text.replace(old, new).encode("utf-8" if encoding == "ascii" else encoding)
    except UnicodeEncodeError:
        raise InvalidInput(f"{name} is in {encoding}, which lacks a character of the result.") from None
