"""The unmodified LangGraph clients."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client

from tests.support.plays import ECHO, call, calls, fan_out, say
from tests.support.processes import KEY

INPUT = {"messages": [("user", "[[play:lead]]")]}


def client_of(server, **options):
    return get_sync_client(url=f"{server.url}/api", api_key=KEY, **options)


@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_streams_and_waits_carry_on_across_a_restart(start_server, model, signal):
    model.plays(lead=fan_out("sub", "a"), sub=[say("found", gate="end")])
    server = start_server()
    with client_of(server) as client, ThreadPoolExecutor() as pool:
        parts = client.runs.stream(server.thread().id, "lead_agent", input=INPUT, stream_mode=["custom", "values"])
        streamed = pool.submit(list, parts)
        awaited = pool.submit(client.runs.wait, server.thread().id, "lead_agent", input=INPUT)
        model.await_requests("sub", 2)
        getattr(server.process, signal)()
        server.process.wait()
        model.open("end")
        server.start()

        assert streamed.result()[-1].data["messages"][-1]["content"].endswith("found")
        assert [part.data["type"] for part in streamed.result() if part.event == "custom"].count("task_completed") == 1
        assert awaited.result()["messages"][-1]["content"].endswith("found")
    assert "Traceback" not in server.output


def test_a_wait_may_last_longer_than_the_clients_read_timeout(server, thread, model):
    model.plays(lead=[say("Late.", wait=3.5)])
    with client_of(server, timeout=3) as client:
        assert client.runs.wait(thread.id, "lead_agent", input=INPUT)["messages"][-1]["content"] == "Late."
        assert client.runs.list(thread.id, status="error") == []


def test_a_remote_graph_resumes_and_resent_messages_are_not_doubled(server, thread, model):
    model.plays(lead=[calls(call("ask_user", question="Sure?")), ECHO])
    graph, config = (
        RemoteGraph("lead_agent", url=f"{server.url}/api", api_key=KEY),
        {"configurable": {"thread_id": thread.id}},
    )
    assert graph.invoke(INPUT, config)["__interrupt__"][0]["value"]["text"] == "Sure?"
    messages = graph.invoke(Command(resume="Yes"), config)["messages"]
    assert messages[-1]["content"] == "The user answered: Yes"
    assert len(graph.invoke({"messages": [*messages, ("user", "Thanks.")]}, config)["messages"]) == len(messages) + 2
