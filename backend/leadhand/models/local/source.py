"""What may follow `local:` in a model's name, and where each form ends up on disk."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

OnProgress = Callable[[str, float | None], None]
"""Takes a line for the user, and the fraction done when that is known."""

_PART = r"\w[\w.+-]*"
_ON_HUB = re.compile(rf"(?P<repo>{_PART}/{_PART})(?:/(?P<file>(?:{_PART}/)*{_PART}\.gguf))?", re.ASCII)


class LocalModelError(Exception):
    """The model cannot be used. The message names the cause in plain words."""


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    """The GGUF file that is served. For a model on the hub it exists only once it is whole."""
    repo: str | None = None
    file: str | None = None
    """The GGUF file inside the repository, when the user chose one."""


def parse_source(text: str, folder: Path) -> Source:
    path = Path(text).expanduser()
    if path.suffix == ".gguf" and path.is_file():
        return Source(path.stem, path.absolute())
    match = _ON_HUB.fullmatch(text)
    if match and not match["repo"].endswith(".gguf"):
        repo, file = match["repo"], match["file"]
        name = PurePosixPath(file).stem if file else re.sub(r"(?i)-gguf$", "", repo.split("/")[1])
        stem = text.removesuffix(".gguf").replace("/", "--")
        return Source(name, folder.absolute() / f"{stem}.gguf", repo, file)
    if path.suffix == ".gguf":
        raise LocalModelError(f"The model file {path} does not exist.")
    raise LocalModelError(
        f"{text!r} does not name a local model. Give a Hugging Face repository (owner/name), "
        "a file in one (owner/name/file.gguf), or the path of a GGUF file."
    )
