from langchain.agents.middleware import AgentMiddleware


class Shouting(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        result = await handler(request)
        result.content = result.content.upper()
        return result
