"""A deepagents parent, unmodified, whose async subagent is our server."""

import json
import uuid

import pytest
from anyio.from_thread import start_blocking_portal
from deepagents import AsyncSubAgent, create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from tests.compatibility.session import AGENT, settled
from tests.support.client import eventually
from tests.support.processes import KEY


class Puppet(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


class Parent:
    def __init__(self, url, loop, **spec):
        self._loop, self._replies = loop, []
        model = Puppet(messages=iter(lambda: self._replies.pop() if self._replies else AIMessage("Noted."), None))
        headers = {"Authorization": f"Bearer {KEY}"}
        remote = AsyncSubAgent(name="remote", description="Works", graph_id=AGENT, url=url, headers=headers, **spec)
        self._agent = create_deep_agent(model, subagents=[remote], checkpointer=InMemorySaver())

    def turn(self):
        request = {"messages": [("user", "Go on.")]}, {"configurable": {"thread_id": "parent"}}
        state = self._loop.call(self._agent.ainvoke, *request) if self._loop else self._agent.invoke(*request)
        return state["messages"]

    def use(self, tool, **args):
        call_id = str(uuid.uuid4())
        self._replies.append(AIMessage("", tool_calls=[{"id": call_id, "name": tool, "args": args}]))
        return next(each.text for each in self.turn() if getattr(each, "tool_call_id", None) == call_id)

    def start(self, play, tag="a"):
        result = self.use("start_async_task", description=f"[[play:{play}:{tag}]]", subagent_type="remote")
        assert result.startswith("Launched"), result
        return result.split()[-1]

    def check(self, task):
        result = self.use("check_async_task", task_id=task)
        assert result.startswith("{"), result
        return json.loads(result)

    def ending(self, task):
        settled(lambda: self.check(task)["status"] in ("pending", "running"), False)
        return self.check(task)


@pytest.fixture
def loop():
    with start_blocking_portal() as portal:  # Playwright may have a loop running in this thread
        yield portal


@pytest.fixture(autouse=True)
def key_for_another_service(monkeypatch):
    """The SDK sends it as x-api-key to any URL, beside the Bearer token."""
    monkeypatch.setenv("LANGGRAPH_API_KEY", "not-ours")


@pytest.mark.parametrize("is_async", [False, True])
def test_all_five_tools(api, model, loop, is_async):
    parent = Parent(api, loop if is_async else None)
    kept, redirected, cancelled = (parent.start("held", tag) for tag in "abc")
    model.await_requests("held", 3)
    assert parent.check(kept)["status"] == "running"

    assert parent.use("update_async_task", task_id=redirected, message="[[play:hello]]").startswith("Updated")
    assert parent.use("cancel_async_task", task_id=cancelled).startswith("Cancelled")
    model.await_requests("held", 2, outcome="disconnected")
    model.open("a")

    assert [parent.ending(task)["result"] for task in (kept, redirected)] == ["Held reply.", "Hello there."]
    listed = parent.use("list_async_tasks").splitlines()[1:]
    assert [line.split()[-1] for line in listed] == ["success", "success", "cancelled"]


def test_a_follow_up_can_wait_its_turn(api, model):
    parent = Parent(api, None, update_strategy="enqueue")
    task = parent.start("held")
    model.await_requests("held")
    parent.use("update_async_task", task_id=task, message="[[play:hello]]")
    assert parent.check(task)["status"] == "pending"
    model.open("a")
    assert parent.ending(task)["result"] == "Hello there."
    assert "Held reply." in model.heard("hello")


def test_the_parent_learns_of_a_question_and_of_a_failure(api):
    parent = Parent(api, None)
    asked, failed = (parent.ending(parent.start(play)) for play in ("ask", "fail"))
    assert (asked["status"], asked["interrupts"][0]["value"]["text"]) == ("waiting", "Sure?")
    assert failed["status"] == "error"
    assert "scripted failure" in failed["error"]


def test_a_result_reaches_the_parent_unasked(api, model, loop):
    parent = Parent(api, loop)
    parent.start("held")
    model.open("a")
    assert eventually(lambda: [each for each in parent.turn() if "<result>\nHeld reply." in each.text])


@pytest.mark.filterwarnings("ignore:The feature `forked subagents` is in beta")
def test_a_fork_inherits_the_parents_conversation(api, model):
    parent = Parent(api, None, mode="fork")
    earlier_result = parent.use("list_async_tasks")
    assert parent.ending(parent.start("hello"))["result"] == "Hello there."
    assert earlier_result in model.heard("hello")
