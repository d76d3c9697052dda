"""The user's own LangChain tools: the `custom` toolset."""

import functools
import pkgutil
import re
from collections.abc import Callable, Iterable
from typing import Any

import anyio.to_thread
from langchain_core import tools as langchain

from leadhand.errors import SetupError
from leadhand.settings import Settings
from leadhand.tools import TOOLSETS
from leadhand.tools.skills import load_skill

BUILT_IN_NAMES = (load_skill.name, *(tool.name for toolset in TOOLSETS.values() for tool in toolset))


def custom_tools(settings: Settings, given: Iterable[object] = ()) -> list[langchain.BaseTool]:
    made: dict[str, langchain.BaseTool] = {}
    for source in [*settings.custom_tools, *given]:
        try:
            found = pkgutil.resolve_name(source) if isinstance(source, str) else source
            tools = list(map(_as_tool, found if isinstance(found, list | tuple) else [found]))
        except Exception as error:  # the user's module may raise anything
            raise SetupError(f"Cannot make a tool of {getattr(source, '__name__', source)}: {error}") from error
        for tool in tools:
            if not re.fullmatch(r"[\w-]{1,64}", tool.name, re.ASCII):
                raise SetupError(f"The tool {tool.name!r} needs a name of up to 64 ASCII letters, digits, _ and -.")
            may_be_mcp = tool.name.startswith(tuple(f"{server}__" for server in settings.mcp_servers))
            if tool.name in BUILT_IN_NAMES or tool.name in made or may_be_mcp:
                raise SetupError(f"The tool name {tool.name} is taken. Give your tool another.")
            made[tool.name] = tool
    return list(made.values())


def _as_tool(found: Any) -> langchain.BaseTool:
    tool = found if isinstance(found, langchain.BaseTool) else langchain.tool(found.__name__)(found)
    if isinstance(tool, langchain.StructuredTool | langchain.Tool) and (function := tool.coroutine or tool.func):
        return tool.model_copy(update={"coroutine": _contained(function, is_async=bool(tool.coroutine))})
    return tool


def _contained(function: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    """Keeps a slow function out of the few threads that file tools use, and its `sys.exit` from ending the loop."""

    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        bound = functools.partial(function, *args, **kwargs)
        try:
            return await (bound() if is_async else anyio.to_thread.run_sync(bound, abandon_on_cancel=True))
        except SystemExit as error:
            raise RuntimeError(f"The tool tried to exit with {error.code!r}.") from error

    return call
