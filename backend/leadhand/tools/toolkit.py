"""What the tools of all conversations share."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from leadhand.documents.reader import Documents
from leadhand.mcp.servers import McpServers
from leadhand.sandbox.shell import Shell
from leadhand.settings import Settings
from leadhand.skills.library import Skill
from leadhand.web.client import Web


@dataclass(frozen=True)
class Toolkit:
    settings: Settings
    shell: Shell
    web: Web
    documents: Documents
    mcp: McpServers
    skills: Mapping[str, Skill]
    custom: Sequence[BaseTool]


@contextlib.contextmanager
def open_toolkit(settings: Settings, skills: Mapping[str, Skill], custom: Sequence[BaseTool] = ()) -> Iterator[Toolkit]:
    web = Web(settings)
    with (
        contextlib.closing(Documents()) as documents,
        contextlib.closing(McpServers(settings.mcp_servers, settings.data_dir / "mcp")) as mcp,
    ):
        yield Toolkit(settings, Shell(settings, web), web, documents, mcp, skills, custom)
