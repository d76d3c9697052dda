"""LangGraph's unmodified RemoteGraph."""

import uuid

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command

from tests.compatibility.session import AGENT, answer, asking, kinds
from tests.support.awaiting import awaited
from tests.support.processes import KEY


@pytest.fixture
def graph(api):
    return RemoteGraph(AGENT, url=api, api_key=KEY)


@pytest.fixture
def config():
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def test_it_is_invoked_with_and_without_a_thread(graph, config):
    assert answer(graph.invoke(asking("hello"), config)) == "Hello there."
    assert kinds(awaited(graph.ainvoke(asking("hello"), config))) == ["human", "ai", "human", "ai"]
    assert kinds(graph.invoke(asking("hello"))) == ["human", "ai"]


def test_a_failure_is_raised(graph, config):
    with pytest.raises(RemoteException, match="scripted failure"):
        graph.invoke(asking("fail"), config)


def test_it_streams_a_subagents_text_in_a_namespace_of_its_own(graph, config):
    parts = list(graph.stream(asking("delegate"), config, stream_mode=["messages", "updates"], subgraphs=True))
    assert "".join(data[0]["content"] for space, mode, data in parts if space and mode == "messages") == "Found it."
    nodes = [node for space, mode, data in parts if not space and mode == "updates" for node in data]
    assert nodes == ["model", "tools", "model"]


def test_it_reads_state_and_history(graph, config):
    graph.invoke(asking("write"), config)
    state, history = graph.get_state(config), list(graph.get_state_history(config))
    assert (kinds(state.values), state.next) == (["human", "ai", "tool", "ai"], ())
    assert history[0].config == state.config
    assert kinds(graph.get_state(state.parent_config).values) == kinds(history[1].values) == ["human", "ai", "tool"]
    earlier = graph.get_state_history(config, before=state.config, limit=2)
    assert [each.config for each in earlier] == [each.config for each in history[1:3]]


def test_it_is_drawn(graph):
    drawing = graph.get_graph().draw_mermaid()
    assert "__start__ --> model" in drawing
    assert "model -.-> tools" in drawing


def test_it_pauses_and_resumes_and_resent_messages_are_not_doubled(graph, config):
    assert graph.invoke(asking("ask"), config)["__interrupt__"][0]["value"]["text"] == "Sure?"
    paused = graph.get_state(config)
    assert paused.next == ("tools",)
    assert [each.value["text"] for each in paused.tasks[0].interrupts] == ["Sure?"]
    messages = graph.invoke(Command(resume="Yes"), config)["messages"]
    assert messages[-1]["content"] == "The user answered: Yes"
    assert len(graph.invoke({"messages": [*messages, ("user", "Thanks.")]}, config)["messages"]) == len(messages) + 2


@pytest.fixture
def parent(graph):
    return StateGraph(MessagesState).add_node("remote", graph).add_edge(START, "remote").compile()


def test_as_a_node_it_adds_only_its_own_messages_to_the_local_graph(parent, config):
    first = parent.invoke(asking("write"), config)["messages"]
    assert [message.type for message in first] == ["human", "ai", "tool", "ai"]
    second = parent.invoke({"messages": [*first, *asking("hello")["messages"]]}, config)["messages"]
    assert [message.type for message in second] == ["human", "ai", "tool", "ai", "human", "ai"]


def test_as_a_node_its_text_and_pauses_reach_the_local_graph(parent, config):
    parts = parent.stream(asking("hello"), stream_mode="messages", subgraphs=True)
    assert "".join(chunk["content"] for space, (chunk, _) in parts if space) == "Hello there."
    assert parent.invoke(asking("ask"), config)["__interrupt__"][0].value["text"] == "Sure?"
