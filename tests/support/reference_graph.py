"""The agent that `langgraph dev` serves. Its tools have the names and results of ours, so one play drives both."""

from pathlib import Path

from langchain.agents import create_agent
from langchain.messages import AIMessage, RemoveMessage
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt

# The chunk timeout uses asyncio.wait_for, which on Python 3.11 can swallow a run's cancellation.
model = ChatOpenAI(model="scripted", use_responses_api=False, streaming=True, max_retries=0, stream_chunk_timeout=None)


@tool
def write_file(path: str, content: str) -> str:
    """Create a file."""
    Path(Path(path).name).write_text(content)
    return f"Wrote {path}."


@tool
async def ask_user(question: str) -> str:
    """Ask the user and wait for the answer."""
    return f"The user answered: {interrupt({'text': question})}"


subagent = create_agent(model, [write_file, ask_user])


@tool
async def task(description: str, prompt: str, runtime: ToolRuntime) -> str:
    """Hand one piece of work to a subagent and get its result."""
    runtime.stream_writer({"type": "task_started", "description": description})
    return (await subagent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text


lead_agent = create_agent(model, [write_file, ask_user, task])


def draft(state):
    return {"messages": [AIMessage("Draft")]}


def review(state):
    """Ends as the first message says, in ways that no Leadhand does."""
    wanted, last = state["messages"][0].text, state["messages"][-1].id
    if wanted == "ask":
        return {"messages": [AIMessage("Paid" if interrupt("Pay?") else "Not paid")]}
    removed = [RemoveMessage(last)] if wanted == "remove" else []
    return {"messages": [*removed, AIMessage("Final", id=last if wanted == "rewrite" else None)]}


shapes = StateGraph(MessagesState).add_sequence([draft, review]).set_entry_point("draft").compile()
