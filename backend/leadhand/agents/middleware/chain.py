"""Our middleware as one, since LangChain pays for a tracing wrapper around each, on every call."""

from functools import partial, reduce
from typing import cast

from langgraph.prebuilt.tool_node import ToolCallRequest

from leadhand.agents.context import CallModel, Middleware, Request, Response
from leadhand.agents.middleware.journal import CallTool, Journal, ToolOutput


class Chain(Middleware):
    def __init__(self, *outermost_first: Middleware) -> None:
        self._innermost_first = outermost_first[::-1]
        self._journal = next(each for each in outermost_first if isinstance(each, Journal))

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        def wrapped(inner: CallModel, middleware: Middleware) -> CallModel:
            return cast(CallModel, partial(middleware.awrap_model_call, handler=inner))

        return await reduce(wrapped, self._innermost_first, handler)(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: CallTool) -> ToolOutput:
        return await self._journal.awrap_tool_call(request, handler)
