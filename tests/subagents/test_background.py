import pytest

from tests.support.client import eventually
from tests.support.plays import ECHO, background, call, calls, say, task, write


def notices(thread):
    return [message["content"] for message in thread.messages("human") if message["name"] == "task_notice"]


def test_the_user_chats_on_and_completion_wakes_the_lead_once(thread, model):
    model.plays(
        lead=[calls(background("sub")), say("Started.")],
        sub=[say("the finding", gate="end")],
        chat=[say("Hello."), say("It is done.")],
    )
    (roster_entry,) = thread.wait()["async_tasks"].values()
    assert roster_entry["task_id"] == roster_entry["thread_id"] == thread.tasks()[0]["task_id"]
    assert roster_entry["task_id"] in thread.results()[0]
    assert thread.answer("[[play:chat]]") == "Hello."
    assert thread.statuses() == ["running"]

    model.open("end")
    assert thread.settle() == "It is done."
    (notice,) = notices(thread)
    assert notice.endswith("the finding")
    assert len(model.requests()) == 5
    assert [run["status"] for run in thread.get("/runs")] == ["success"] * 3


def test_notices_that_arrive_together_are_read_together(thread, model):
    lead = [calls(*(background("sub", tag) for tag in "abc")), say("Started.", gate="lead"), say("All three.")]
    model.plays(lead=lead, sub=[say("found <tag>", gate="subs")])
    thread.start()
    model.await_requests("lead", 2)
    model.open("subs")
    thread.await_statuses(*["completed"] * 3)
    model.open("lead")

    assert thread.settle() == "All three."
    assert (len(notices(thread)), len(model.requests("lead"))) == (3, 3)


def test_an_outcome_that_a_wait_reported_is_not_delivered_again(thread, model):
    waits = [calls(call("wait_async_tasks", task_ids=["<id:0>", "<id:1>"], match=match)) for match in ("any", "all")]
    model.plays(
        lead=[calls(background("sub", "a"), background("sub", "b")), *waits, say("Done.")],
        sub=[say("found <tag>", gate="<tag>")],
    )
    run = thread.start()
    model.await_requests("lead", 2)
    eventually(lambda: len(thread.messages("ai")) == 2)
    model.open("b")
    eventually(lambda: len(thread.messages("ai")) == 3)
    model.open("a")
    thread.join(run)

    any_result, all_result = thread.results()[2:]
    assert "found b" in any_result and "is running" in any_result
    assert "found a" in all_result
    assert (thread.settle(), notices(thread), len(model.requests("lead"))) == ("Done.", [], 4)


def test_a_wait_times_out_and_leaves_the_task_running(thread, model):
    wait = call("wait_async_tasks", task_ids=["<id:0>"], timeout_seconds=0.1)
    model.plays(lead=[calls(background("sub")), calls(wait), ECHO], sub=[say("late", gate="never")])
    assert "is running" in thread.answer()


def test_an_update_interrupts_a_model_call_and_later_continues_with_the_context(thread, model):
    model.plays(
        lead=[calls(background("sub")), say("Started.")],
        sub=[calls(write("notes.md")), say("on the wrong track", gate="never")],
        update=[calls(call("update_async_task", task_id="<id:0>", message="[[play:<tag>]]")), say("Sent.")],
        turned=[say("on the right track")],
        more=[say("and some more")],
    )
    thread.wait()
    model.await_requests("sub", 2)
    for play, result in [("turned", "on the right track"), ("more", "and some more")]:
        thread.wait(f"[[play:update:{play}]]")
        thread.settle()
        assert thread.tasks()[0]["result"] == result
    assert model.requests("sub")[1]["outcome"] == "disconnected"
    assert "notes.md" in model.heard("more") and "on the right track" in model.heard("more")
    assert len(notices(thread)) == 2


def test_check_list_and_cancel_take_a_prefix_and_name_the_right_ids(thread, model):
    model.plays(
        lead=[calls(background("sub", "a"), background("sub", "b")), say("Started.")], sub=[say("x", gate="end")]
    )
    first, second = thread.wait()["async_tasks"]
    made = [
        call("check_async_task", task_id=first[:8]),
        call("check_async_task", task_id="nonsense"),
        call("cancel_async_task", task_id=second),
    ]
    model.plays(ask=[calls(*made), calls(call("list_async_tasks", status_filter="cancelled")), say("OK.")])
    thread.wait("[[play:ask]]")

    checked, wrong, cancelled, listed = thread.results()[2:]
    assert first in checked and "is running" in checked
    assert first in wrong and second in wrong
    assert "cancelled" in cancelled
    assert second in listed and first not in listed
    assert notices(thread) == []


@pytest.mark.parametrize("limit", [1, 8])
def test_the_orchestrator_directs_long_lived_agents(thread, model, limit):
    def send(agent, tag):
        return call("send_input", agent_id=f"<id:{agent}>", message=f"[[play:job:{tag}]]")

    lead = [
        calls(*[call("spawn_agent", role="general-purpose")] * 3),
        calls(send(0, "first"), send(0, "second"), send(1, "other"), send(2, "third")),
        calls(call("wait_agent", agent_ids=["<id:0>", "<id:1>", "<id:2>"], match="all")),
        calls(call("close_agent", agent_id="<id:0>")),
        calls(send(0, "too-late")),
        say("Done."),
    ]
    model.plays(lead=lead, job=[say("did <tag>", gate="go")])
    run = thread.start(assistant_id="orchestrator", max_concurrent_subagents=limit)
    eventually(lambda: len(thread.messages("ai")) == 3)
    model.open("go")
    thread.join(run)

    *_, waited, closed, refused = thread.results()
    assert [line for line in waited.splitlines() if line.startswith("did")] == [
        "did first",
        "did second",
        "did other",
        "did third",
    ]
    assert "did first" in model.heard("job", tag="second")
    assert closed.startswith("Closed") and "is closed" in refused
    assert notices(thread) == []
    offered = model.requests("lead")[0]["tools"]
    assert "task" not in offered and "start_async_task" not in offered


@pytest.fixture
def unread_notice(thread, model):
    """The first run's background task has ended while the second run waits for a slow one."""
    model.plays(
        lead=[calls(background("sub")), say("Started.")],
        sub=[say("the finding", gate="end")],
        second=[calls(task("slow"))],
        slow=[say("x", gate="never")],
        now=[say("At once.")],
    )
    thread.wait()
    second = thread.start("[[play:second]]")
    model.await_requests("slow")
    model.open("end")
    thread.await_statuses("completed", "running")
    return second


def test_an_interrupting_message_is_not_held_up_by_a_notice(thread, model, unread_notice):
    assert thread.answer("[[play:now]]", strategy="interrupt") == "At once."
    assert "the finding" in model.heard("now") and len(model.requests("second")) == 1


def test_cancelling_one_run_does_not_swallow_anothers_completion(thread, unread_notice):
    thread.post(f"/runs/{unread_notice}/cancel")
    thread.settle()
    assert len(notices(thread)) == 1


def test_a_wait_covers_queued_input_that_a_steer_overtook(thread, model):
    sends = [call("send_input", agent_id="<id:0>", message=f"[[play:job:{tag}]]") for tag in "ab"]
    lead = [
        calls(call("spawn_agent")),
        calls(*sends),
        calls(call("wait_agent", agent_ids=["<id:0>"]), gate="wait"),
        ECHO,
    ]
    model.plays(lead=lead, job=[say("did <tag>", gate="go", wait=0.1)])
    run = thread.start(assistant_id="orchestrator")
    model.await_requests("job")
    thread.post(f"/tasks/{thread.tasks()[0]['task_id']}/messages", {"text": "Briefly."})
    model.open("wait")
    eventually(lambda: len(thread.messages("ai")) == 3)
    model.open("go")
    assert thread.join(run)["messages"][-1]["content"].endswith("did b")


def test_a_wait_beside_a_message_under_review_never_reports_the_old_result_as_new(thread, model):
    update, wait = (
        call("update_async_task", task_id="<id:0>", message="More."),
        call("wait_async_tasks", task_ids=["<id:0>"]),
    )
    model.plays(lead=[calls(task("sub")), say("Done.")], sub=[say("old")], again=[calls(update, wait)])
    thread.wait()
    thread.wait("[[play:again]]", review_delegations=True)
    assert "Wait again" in thread.results()[-1]


def test_waiting_for_an_agent_with_no_input_returns_even_while_another_asks(thread, model):
    lead = [
        calls(call("spawn_agent"), call("spawn_agent")),
        calls(call("send_input", agent_id="<id:0>", message="[[play:asker]]")),
        calls(call("wait_agent", agent_ids=["<id:1>"], match="any"), gate="wait"),
        ECHO,
    ]
    model.plays(lead=lead, asker=[calls(call("ask_user", question="Sure?"))])
    run = thread.start(assistant_id="orchestrator")
    model.await_requests("asker")
    thread.await_statuses("waiting", "waiting")
    model.open("wait")
    assert "has no new result" in thread.join(run)["messages"][-1]["content"]
