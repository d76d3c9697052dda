"""The compact profile for small models: short prompts, few tools and a tool-free final answer."""

from leadhand.agents.context import Request

LEAD_TOOLS = {"task"}
SUBAGENT_TOOLS = {"read_file", "write_file"}


def shape(request: Request) -> Request:
    agent = request.runtime.context.turn.agent
    wanted = SUBAGENT_TOOLS if agent.parent else LEAD_TOOLS
    tools = [tool for tool in request.tools if getattr(tool, "name", None) in wanted]
    has_results = any(step.results for step in agent.steps(agent.input_start))
    return request.override(tools=tools, tool_choice="none" if has_results else request.tool_choice)
