"""What a conversation owes to other servers. It is folded from the event that incurs it, so no crash loses it."""

from dataclasses import dataclass
from typing import Literal

ErrandKind = Literal["webhook", "stop_remote"]


@dataclass(frozen=True, eq=False)
class Errand:
    id: str  # that of the run to report, or of the remote agent to stop
    kind: ErrandKind
    since: float
    role: str = ""  # the remote agent's at the time: a lead's changes from run to run
