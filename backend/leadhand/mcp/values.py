"""What the rest of Leadhand sees of MCP, free of the SDK's types."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class McpTool:
    name: str  # the alias that models see
    server: str
    description: str
    schema: dict[str, Any]
    read_only: bool  # the server's own claim
    own_name: str  # as the server has it


@dataclass(frozen=True)
class Attachment:
    name: str
    data: bytes = field(repr=False)
    media_type: str


@dataclass(frozen=True)
class Output:
    text: str
    failed: bool = False
    attachments: list[Attachment] = field(default_factory=list)


@dataclass(frozen=True)
class Status:
    server: str
    tools: int
    error: str
