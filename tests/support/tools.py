"""A user's own tool, for `custom_tools`."""

import time
from pathlib import Path


def note_and_hang(path: str) -> str:
    """Add a line to a file, and then take a long time."""
    with Path(path).open("a") as file:
        file.write("called\n")
    time.sleep(600)
    return "Done."
