import pytest

from tests.support.client import eventually, frames, run_body, streamed_text
from tests.support.plays import ECHO, background, calls, fan_out, say, task, write


@pytest.fixture
def busy_run(thread, model):
    """One child done, one mid-answer with a file written, one waiting on a silent grandchild, and one queued."""
    model.plays(
        lead=[calls(task("quick"), task("slow"), task("middle"), task("late")), ECHO],
        quick=[say("quick result")],
        slow=[calls(write("draft.md")), say("half a finding", gate="never")],
        middle=fan_out("silent", "a"),
        silent=[{"faults": ["hang"]}],
        next=[say("Still here.")],
    )
    with thread.open_stream(max_concurrent_subagents=2) as response:
        received = frames(response)
        run_id = next(received).data["run_id"]
        next(frame for frame in received if "finding" in str(frame.data) and frame.event.startswith("messages"))
    model.await_requests("silent")
    return run_id


@pytest.mark.parametrize("route", ["/runs/{}/cancel", "/cancel"])
def test_stop_ends_the_tree_keeps_what_was_done_and_leaves_the_thread_usable(thread, model, busy_run, route):
    assert [thread.post(route.format(busy_run)).status_code for _ in range(2)] == [202, 202]

    assert thread.statuses() == ["completed", "cancelled", "cancelled", "cancelled", "cancelled"]
    assert thread.get(f"/runs/{busy_run}")["status"] == "interrupted"
    assert (thread.tasks()[1]["result"], thread.tasks()[1]["files"]) == ("half a finding", ["draft.md"])
    eventually(lambda: len(model.requests(outcome="disconnected")) == 2)
    assert not model.requests(outcome="open") and not model.requests("late")

    assert thread.answer("[[play:next]]") == "Still here."
    assert all(kept in model.heard("next") for kept in ("quick result", "half a finding", "draft.md"))


def test_one_task_is_stopped_with_its_children_and_the_rest_go_on(thread, model, busy_run):
    thread.post(f"/tasks/{thread.tasks()[2]['task_id']}/cancel")
    thread.await_statuses("completed", "running", "cancelled", "completed", "cancelled")
    model.open("never")
    assert "The user stopped it" in thread.join(busy_run)["messages"][-1]["content"]


def test_the_leads_own_partial_text_is_kept(thread, model):
    model.plays(lead=[say("So far so good", gate="never")])
    with thread.open_stream() as response:
        received = []
        for frame in frames(response):
            received.append(frame)
            if streamed_text(received) == "So far so good":
                thread.post("/cancel")
    (kept,) = thread.messages("ai")
    assert (kept["content"], kept["response_metadata"]["finish_reason"]) == ("So far so good", "interrupted")


def test_stop_at_any_early_moment_leaves_nothing_running(server, model):
    model.plays(lead=fan_out("sub", "abc"), sub=[{"faults": ["hang"] * 100}], next=[say("Fine.")])
    for looks in range(15):
        thread = server.thread()
        thread.start()
        for _ in range(looks):
            thread.tasks()
        thread.post("/cancel")
        assert thread.answer("[[play:next]]") == "Fine."
        assert set(thread.statuses()) <= {"cancelled"}
    eventually(lambda: not model.requests(outcome="open"))


def test_stopped_background_work_never_wakes_the_lead(start_server, model):
    model.plays(lead=[calls(background("sub")), say("Started.")], sub=[say("late", gate="end")], next=[say("Hi.")])
    server = start_server()
    thread = server.thread()
    thread.wait()
    model.await_requests("sub")
    thread.post("/cancel")
    model.open("end")
    server.restart()

    assert thread.statuses() == ["cancelled"]
    assert len(thread.get("/runs")) == 1
    thread.wait("[[play:next]]")
    assert "cancelled. The user stopped it." in str(thread.messages("human"))


def test_cancelling_a_queued_run_leaves_the_running_one(thread, model):
    model.plays(lead=[say("first", gate="end")])
    first, second = thread.start(), thread.start("never read")
    thread.post(f"/runs/{second}/cancel")
    model.open("end")
    assert [message["content"] for message in thread.join(first)["messages"]] == ["[[play:lead]]", "first"]
    assert [run["status"] for run in thread.get("/runs")] == ["interrupted", "success"]


def test_a_client_may_ask_that_its_leaving_cancels(thread, model):
    model.plays(lead=[{"faults": ["hang"]}])
    with thread.http.stream("POST", f"{thread.path}/runs/stream", json=run_body() | {"on_disconnect": "cancel"}):
        model.await_requests("lead")
    eventually(lambda: thread.get("/runs")[0]["status"] == "interrupted")
