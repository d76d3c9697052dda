"""Gives the graph, which all agents of a role share, this turn's model, prompt and tools."""

from functools import partial

from langchain_core.messages import SystemMessage

from leadhand.agents import compact
from leadhand.agents.context import CallModel, Middleware, Request, Response
from leadhand.agents.dispatch import dispatch, may_dispatch_early
from leadhand.models.chat import listening


class Profile(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        context = request.runtime.context
        own = [tool for tool in request.tools if getattr(tool, "name", None) not in context.hidden_tools]
        from_servers = {} if context.model.compact else await context.mcp_tools.of(context.permissions.mcp_servers)
        request = request.override(
            model=context.model,
            system_message=SystemMessage(context.system_prompt),
            tools=[*own, *from_servers.values()],
        )
        with listening(context.turn, partial(dispatch, context) if may_dispatch_early(context) else None):
            return await (compact.call_model(request, handler) if context.model.compact else handler(request))
