"""The providers and models that were added on the settings page. They are kept where only this user can read them."""

import os
import tempfile
from pathlib import Path

import msgspec

from leadhand.errors import SetupError, StorageFailure


class Connection(msgspec.Struct, frozen=True):
    key: str = ""
    url: str = ""


class Saved(msgspec.Struct, frozen=True):
    connections: dict[str, Connection] = {}  # by provider; each stands in for that provider's variables
    models: list[str] = []  # the last is the default


def load(file: Path) -> Saved:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Saved)
    except (FileNotFoundError, NotADirectoryError):
        return Saved()
    except (OSError, msgspec.DecodeError) as error:
        raise SetupError(f"Cannot read {file}: {error}. Delete it, and add the providers again.") from error


def store(file: Path, saved: Saved) -> None:
    try:
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as staged:  # made with mode 0600
            staged.write(msgspec.json.encode(saved))
            staged.flush()
            os.fsync(staged.fileno())
        Path(staged.name).replace(file)
    except OSError as error:
        raise StorageFailure(f"The provider could not be saved: {error.strerror}.") from error
