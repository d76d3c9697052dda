"""How a path that an agent wrote, in a call or in a link, names a file of the workspace."""

import re
from urllib.parse import unquote, urlsplit

WORKSPACE = "/workspace"  # where commands see it under bubblewrap; otherwise they see its real path
FILE_SCHEMES = ("", "file", "sandbox")  # some models are trained to link files as sandbox:/path
# An agent that names one of these means the place that its commands see, which is not in the workspace.
ELSEWHERE = re.compile(r"(?:/(?:tmp|home|root|etc|usr|opt|var|dev|proc)|~|\$HOME|\$TMPDIR)/")


def relative(path: str, thread_id: str) -> str:
    """Any other leading slash means the workspace's top too."""
    return re.sub(rf"^(?:/.*/workspaces/{re.escape(thread_id)}|{WORKSPACE})(?=/|$)", "", path).lstrip("/")


def linked_file(url: str, thread_id: str) -> str:
    """The file that a link points to, as every relative one is taken to do, or nothing."""
    parts = urlsplit(url)
    if parts.scheme not in FILE_SCHEMES or parts.netloc or not parts.path:
        return ""
    # a#b.md is a name; a.md#b is a place in one
    path = url if "." in parts.fragment + parts.query and not parts.scheme else parts.path
    return relative(re.sub(r":\d+([:-]\d+)?$", "", unquote(path)), thread_id)  # less a line number
