"""One conversation's files, and the rules that keep agents inside the folder and off each other's work.

The methods block: call them from a worker thread.
"""

import contextlib
import io
import itertools
import os
import re
import shutil
import threading
import unicodedata
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from leadhand.errors import Conflict, InvalidInput, NotFound
from leadhand.text import decode

MAX_TEXT_BYTES = 200_000_000
MAX_NAME_BYTES = 200


class Workspace:
    def __init__(self, root: Path, staging: Path) -> None:
        self.root = root
        self._staging = staging
        self._lock = threading.Lock()
        self._last_writer: dict[Path, str] = {}
        self._up_to_date: dict[Path, set[str]] = {}  # the agents that have seen a file since its last write

    def locate(self, path: str) -> Path:
        """Where a path leads, links followed. A leading slash means the workspace's top."""
        if "\0" in path or len(path) > 1000:
            raise InvalidInput("That is not a usable path.")
        file = Path(os.path.realpath(self.root / path.lstrip("/")))
        if not file.is_relative_to(self.root):
            raise InvalidInput(f"{path} is outside the workspace. Use a path relative to it.")
        return file

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def existing_file(self, path: str) -> Path:
        file = self.locate(path)
        if os.path.isdir(file):  # noqa: PTH112 - unlike Path.is_dir, it takes a name that is too long
            raise InvalidInput(f"{path} is a folder, not a file.")
        if not os.path.isfile(file):  # noqa: PTH113
            namesakes = [self.name_of(other) for other in self.walk(self.root) if other.name == file.name]
            raise NotFound(f"There is no file {path}." + (f" Did you mean {namesakes[0]}?" if namesakes else ""))
        return file

    def walk(self, top: Path) -> Iterator[Path]:
        """The files under `top`, in a fixed order, without following links."""
        for folder, subfolders, names in os.walk(top):
            subfolders.sort()
            yield from (file for name in sorted(names) if not (file := Path(folder, name)).is_symlink())

    def read(self, path: str, reader: str = "") -> str:
        """A file's text, with plain line ends."""
        file = self.existing_file(path)
        with self._lock:
            self._up_to_date.get(file, set()).add(reader)
        return self._decode(file)[0].replace("\r\n", "\n")

    def write(self, path: str, text: str, writer: str) -> str:
        file = self.locate(path)
        with self._staged(io.BytesIO(text.encode())) as staged, self._lock:
            if file in self._up_to_date and writer not in self._up_to_date[file]:
                raise Conflict(
                    f"Not written: agent {self._last_writer[file]} has changed {path}, and you have not read that "
                    "version. Read it first, or write to another file."
                )
            self._place(staged, file)
            self._last_writer[file], self._up_to_date[file] = writer, {writer}
        return self.name_of(file)

    def edit(self, path: str, old: str, new: str, everywhere: bool, writer: str) -> str:
        """Replace text, keeping the file's encoding and line ends."""
        file = self.existing_file(path)
        with self._lock:
            try:
                text, encoding = self._decode(file, "strict")
            except UnicodeDecodeError:
                raise InvalidInput(f"{path} has bytes that are not valid text, which an edit would lose.") from None
            if "\r\n" in text and (old not in text or "\n" not in old):
                old, new = (re.sub(r"\r?\n", "\r\n", each) for each in (old, new))
            count = text.count(old) if old else 0
            if count != 1 and not (count and everywhere):
                advice = "Add lines around it, or set replace_all." if count else "Read the file and copy it exactly."
                raise InvalidInput(f"old_string occurs {count} times in {path}. {advice}")
            try:
                edited = text.replace(old, new).encode("utf-8" if encoding == "ascii" else encoding)
            except UnicodeEncodeError:
                raise InvalidInput(f"{path} is in {encoding}, which lacks a character of the result.") from None
            with self._staged(io.BytesIO(edited)) as staged:
                self._place(staged, file)
            was_current = writer in self._up_to_date.get(file, {writer})
            self._last_writer[file] = writer if was_current else self._last_writer[file]
            self._up_to_date[file] = {writer} if was_current else set()
        return self.name_of(file)

    def add_upload(self, name: str, content: BinaryIO) -> str:
        """Store a file under uploads/, beside any other of the same name and never over it."""
        wanted = Path(_safe_name(name))
        names = (f"{wanted.stem} ({n}){wanted.suffix}" if n > 1 else wanted.name for n in itertools.count(1))
        folder = self.locate("uploads")
        with self._staged(content) as staged, self._lock:
            file = next(folder / each for each in names if not os.path.lexists(folder / each))
            self._place(staged, file)
        return self.name_of(file)

    def _decode(self, file: Path, errors: str = "replace") -> tuple[str, str]:
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise InvalidInput(f"{self.name_of(file)} is over {MAX_TEXT_BYTES // 10**6} MB, too large to read.")
        return decode(file.read_bytes(), self.name_of(file), errors)

    @contextlib.contextmanager
    def _staged(self, content: BinaryIO) -> Iterator[Path]:
        """A finished copy to move into place, so that a crash or a parallel reader never meets half a file."""
        staged = self._staging / os.urandom(16).hex()
        try:
            with staged.open("wb") as copy:
                shutil.copyfileobj(content, copy)
                copy.flush()
                os.fsync(copy.fileno())
            yield staged
        finally:
            staged.unlink(missing_ok=True)

    def _place(self, staged: Path, file: Path) -> None:
        if file == self.root or file.is_dir():
            raise InvalidInput(f"{self.name_of(file)} is a folder, not a file.")
        if not file.parent.exists():
            file.parent.mkdir(parents=True)
        staged.replace(file)


class Workspaces:
    def __init__(self, data_dir: Path) -> None:
        self._root, self._staging = (data_dir / "workspaces").resolve(), data_dir / "staging"
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir()
        self._lock = threading.Lock()
        self._in_use: weakref.WeakValueDictionary[str, Workspace] = weakref.WeakValueDictionary()

    def of(self, thread_id: str) -> Workspace:
        with self._lock:
            return self._in_use.setdefault(thread_id, Workspace(self._root / thread_id, self._staging))


def _safe_name(name: str) -> str:
    name = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    name = re.sub(r"[\x00-\x1f\x7f]", "_", name).strip()
    if not name.strip("."):
        return "upload"
    suffix = Path(name).suffix if len(Path(name).suffix) <= 12 else ""
    return name.removesuffix(suffix).encode()[:MAX_NAME_BYTES].decode(errors="ignore") + suffix
