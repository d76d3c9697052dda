"""Checks the files and links that an answer cites against what the runtime saw happen."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from markdown_it import MarkdownIt

from leadhand import events as ev
from leadhand.errors import InvalidInput, NotFound
from leadhand.state.agent import Agent, Mail, Step
from leadhand.state.conversation import Conversation
from leadhand.text import decode, translatable, urls_in
from leadhand.tools import DELEGATING, TOOLSETS
from leadhand.tools.changes import WRITING_TOOLS
from leadhand.workspace.folder import Workspace
from leadhand.workspace.paths import linked_file, relative

MAX_CHECKED = 300  # of files, and of links
MAX_REPORT_BYTES = 500_000
DELIVERED = "md|txt|csv|tsv|pdf|docx|xlsx|pptx|png|jpe?g|svg|html|zip"
CODE = "py|ipynb|js|jsx|ts|tsx|json|toml|ya?ml|css|sh|sql|go|rs|java|rb|c|h|cpp|xml|tex"
# What these return is what some model said.
HEARSAY = {tool.name for toolset in (*DELEGATING, "planning") for tool in TOOLSETS[toolset]} - {"ask_user"}
ECHOING = {tool.name for toolset in ("files", "shell") for tool in TOOLSETS[toolset]}

_SUFFIX = rf"\.(?:{DELIVERED}|{CODE})"
_MAY_CITE = re.compile(rf"://|\]\(|{_SUFFIX}(?![a-z0-9])", re.IGNORECASE)
_NAME = re.compile(
    rf"`([^`\n*<>{{}}]{{1,200}}{_SUFFIX})`|(?<![\w./*<>{{}}@\\-])([\w./-]{{0,200}}\w{_SUFFIX})(?![a-z0-9/(]|\.\w)",
    re.IGNORECASE | re.ASCII,
)
_CLAIM = re.compile(
    r"(?<!not )(?<!n't )(?<!never )(?<!be )(?<!was )(?<!were )"
    r"(?:\b(?:wrote|written|saved|created|generated|exported|updated|edited|modified|changed|fixed)\b"
    r"(?: (?:\w+ ){0,4}(?:to|as|into)| in| the| a| new| file)*"
    r"|(?:保存|写入|生成|创建|修改|更新)[到至为了在]?)[\s:：*\"'\[]*\Z",
    re.IGNORECASE,
)
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
_markdown = MarkdownIt("js-default", {"maxNesting": 40})
_markdown.validateLink = lambda url: True  # type: ignore[method-assign]


@dataclass
class Record:
    """The conversation's texts, taken on its loop to be searched off it."""

    outside: list[str] = field(default_factory=list)  # from the user, the web and MCP servers
    echoes: list[str] = field(default_factory=list)  # from files and commands, where a model's own words can return
    authored: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, agent: Agent) -> None:
        for entry in agent.history:
            if isinstance(entry, Mail) and entry.sent.sender == "user":
                self.outside += [entry.sent.text, *(said.text for said in entry.sent.earlier if said.role == "user")]
            elif isinstance(entry, Step):
                for call in entry.reply.calls:
                    if call.name in WRITING_TOOLS:
                        self.authored += map(str, call.args.values())
                    if (result := entry.results.get(call.id)) and call.name not in HEARSAY:
                        source = self.echoes if call.name in ECHOING else self.outside
                        is_refusal = result.failed and call.name != "bash"  # it only repeats what was asked for
                        (self.failures if is_refusal else source).append(result.text)
                        self.outside += [*result.opened, *result.listed]

    @cached_property
    def urls(self) -> set[str]:
        outside, echoed, authored = (
            {_same_page(url) for text in texts for url in urls_in(text)}
            for texts in (self.outside, self.echoes, self.authored)
        )
        return outside | (echoed - authored)

    def mentions(self, name: str) -> bool:
        return any(name in text for texts in (self.outside, self.echoes, self.failures) for text in texts)


async def unsupported(answer: str, agent: Agent, state: Conversation, workspace: Workspace) -> list[ev.Flag]:
    if not _MAY_CITE.search(answer):
        return []
    record = Record()
    for each in state.agents.values():
        record.add(each)
    changed = {path for each in agent.subtree() for path in each.changes}
    return await asyncio.to_thread(_Check(workspace, record, changed, agent.parent is not None).flags, answer)


@dataclass
class _Check:
    workspace: Workspace
    record: Record
    changed: set[str]
    is_task: bool

    def flags(self, answer: str) -> list[ev.Flag]:
        prose = _FENCED.sub("", answer)
        flags: dict[str, ev.Flag] = {}
        reports: list[str] = []
        for path, is_link, is_claimed in list(dict.fromkeys(self._cited_files(prose)))[:MAX_CHECKED]:
            found = self._find(path, exactly=is_link)
            if self.changed.intersection([path, *found]) and (found or not is_link):
                reports += [
                    name for name in found if name in self.changed and name.endswith(".md") and name not in reports
                ]
            elif not found and (is_link or is_claimed or self._is_made_up(path)):
                flags[path] = ev.Flag(path, translatable("there is no such file"))
            elif found and is_claimed:
                flags[path] = ev.Flag(path, translatable("no change to it by this agent was recorded"))
        for place, text in {"": prose, **{name: self._report(name) for name in reports}}.items():
            for url in list(dict.fromkeys(urls_in(text)))[:MAX_CHECKED]:
                if _same_page(url) not in self.record.urls:
                    flags.setdefault(url, ev.Flag(url, translatable("no tool opened or returned this address"), place))
        return list(flags.values())

    def _cited_files(self, prose: str) -> Iterator[tuple[str, bool, bool]]:
        """Each path, whether it is a link, and whether the words before it claim to have written it."""
        thread_id = self.workspace.root.name
        for block in _markdown.parse(prose) if "](" in prose or "]:" in prose else ():
            for token in block.children or ():
                with contextlib.suppress(ValueError):  # not an address at all
                    if path := linked_file(str(token.attrs.get("href") or token.attrs.get("src") or ""), thread_id):
                        yield path, True, False
        prose = re.sub(r"\b\w{1,20}://\S+|\]\((?:<[^>\n]{0,300}>|\S{0,300})\)", " ", prose)
        for match in _NAME.finditer(prose):
            if not re.fullmatch(r"[A-Z]\w*\.js", match[0]):  # Node.js
                is_claimed = bool(_CLAIM.search(prose, max(0, match.start() - 80), match.start()))
                yield relative((match[1] or match[2]).removeprefix("./"), thread_id), False, is_claimed

    def _find(self, path: str, exactly: bool) -> list[str]:
        """In prose a file often goes by the end of its path, by a part of a name with spaces, or within a command."""
        with contextlib.suppress(InvalidInput, OSError):
            if (file := self.workspace.locate(path)).exists():
                return [self.workspace.name_of(file)]
        return [] if exactly else [name for name in self._names if _ends_in_word(name, path.rpartition(" ")[2])]

    @cached_property
    def _names(self) -> list[str]:
        return [name for name, _ in self.workspace.walk(self.workspace.root)]

    def _is_made_up(self, path: str) -> bool:
        """For claims in any language. A lead also chats about files that are not here, so its bare names pass."""
        is_delivered = re.search(rf"\.(?:{DELIVERED})\Z", path, re.IGNORECASE)
        return bool(self.is_task and is_delivered and not self.record.mentions(path.rpartition("/")[2]))

    def _report(self, name: str) -> str:
        with contextlib.suppress(InvalidInput, NotFound, OSError):
            data, _ = self.workspace.read(self.workspace.root / name)
            return _FENCED.sub("", decode(data[:MAX_REPORT_BYTES], name)[0])
        return ""


def _ends_in_word(name: str, word: str) -> bool:
    return name.endswith(word) and not re.fullmatch(r"[\w.-]", name[-len(word) - 1 : -len(word)], re.ASCII)


def _same_page(url: str) -> str:
    host, slash, rest = unquote(url.partition("#")[0]).partition("://")[2].partition("/")
    return f"{host.lower().removeprefix('www.')}{slash}{rest}".rstrip("/")
