import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import run_body
from tests.support.plays import ECHO, background, call, calls, fan_out, say, task


def test_a_message_sent_during_a_childs_last_call_is_still_read(thread, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say("old answer", gate="end"), say("new answer")])
    run = thread.start()
    model.await_requests("sub")
    thread.post(f"/tasks/{thread.tasks()[0]['task_id']}/messages", {"text": "In French too."})
    assert thread.tasks()[0]["unread_messages"] == 1

    model.open("end")
    assert thread.join(run)["messages"][-1]["content"].endswith("old answer\n\nnew answer")
    assert model.last_messages("sub")[-1] == {"role": "user", "content": "In French too."}
    assert (thread.tasks()[0]["unread_messages"], len(thread.get("/runs"))) == (0, 1)


def test_an_interrupting_message_cuts_the_model_call_short(thread, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say("turned round", faults=["hang"])])
    run = thread.start()
    model.await_requests("sub")
    thread.post(f"/tasks/{thread.tasks()[0]['task_id']}/messages", {"text": "Turn round.", "interrupt": True})
    assert thread.join(run)["messages"][-1]["content"].endswith("turned round")
    assert "Turn round." in model.heard("sub")


def test_a_steering_message_is_read_at_the_leads_next_step(thread, model):
    model.plays(lead=[calls(task("sub")), say("With both in mind.")], sub=[say("found", gate="end")])
    first = thread.start()
    model.await_requests("sub")
    second = thread.start("Keep it short.", strategy="steer")
    assert thread.get(f"/runs/{second}")["status"] == "pending"

    model.open("end")
    assert thread.join(first) == thread.join(second)
    assert [message["role"] for message in model.last_messages("lead")][-2:] == ["tool", "user"]
    assert len(model.requests("lead")) == 2


def test_messages_posted_together_each_get_their_own_turn(thread, model):
    model.plays(lead=[say("answer <tag>", wait=0.05)])
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda tag: thread.answer(f"[[play:lead:{tag}]]"), "abcd"))
    assert answers == [f"answer {tag}" for tag in "abcd"]
    assert [message["type"] for message in thread.messages()] == ["human", "ai"] * 4


def test_interrupting_keeps_finished_results_and_background_tasks(thread, model):
    model.plays(
        lead=[calls(task("quick"), task("slow"), background("slow", "b"))],
        quick=[say("quick result")],
        slow=[say("slow", gate="never")],
        instead=[say("Changed course.")],
    )
    first = thread.start()
    thread.await_statuses("completed", "running", "running")
    assert thread.post("/runs", run_body(strategy="reject")).status_code == 409
    assert thread.post("/runs", run_body(" ", strategy="interrupt")).status_code == 422
    assert thread.get(f"/runs/{first}")["status"] == "running"

    assert thread.answer("[[play:instead]]", strategy="interrupt") == "Changed course."
    assert "quick result" in model.heard("instead")
    assert thread.statuses() == ["completed", "cancelled", "running"]
    assert thread.get(f"/runs/{first}")["status"] == "interrupted"


def test_a_nested_childs_question_reaches_the_conversation_while_siblings_go_on(thread, model):
    ask = call("ask_user", question="Which year?", options=["2025", "2026"])
    model.plays(
        lead=[calls(task("middle"), task("sibling")), ECHO],
        middle=fan_out("asker", "a"),
        asker=[calls(ask), ECHO],
        sibling=[say("sibling done", gate="end")],
    )
    run = thread.start(max_concurrent_subagents=1)
    *_, asker = thread.await_statuses("waiting", "running", "waiting")
    (question,) = thread.get()["interrupts"][asker["task_id"]]
    assert (question["value"]["text"], question["value"]["options"]) == ("Which year?", ["2025", "2026"])

    model.open("end")
    assert thread.join(run)["__interrupt__"] == [question]
    assert (thread.get(f"/runs/{run}")["status"], thread.get()["status"]) == ("success", "interrupted")

    answer = thread.resume("2026")["messages"][-1]["content"]
    assert "The user answered: 2026" in answer and "sibling done" in answer
    assert thread.get()["status"] == "idle"
    assert len(model.requests()) == 7


def test_parallel_questions_each_get_their_own_answer(thread, model):
    model.plays(lead=[calls(call("ask_user", question="Colour?"), call("ask_user", question="Size?")), say("Done.")])
    *_, (event, data, _) = thread.stream(modes=["updates"])
    colour, size = (question["id"] for question in data["__interrupt__"])
    assert event == "updates"
    assert thread.post("/runs", {"command": {"resume": "blue"}}).status_code == 422

    assert [question["id"] for question in thread.resume({size: "large"})["__interrupt__"]] == [colour]
    assert thread.post("/runs", {"command": {"resume": {size: "small"}}}).status_code == 409
    thread.resume("blue")
    assert thread.results() == ["The user answered: blue", "The user answered: large"]


def test_a_new_message_in_place_of_an_answer_goes_on(thread, model):
    model.plays(lead=[calls(call("ask_user", question="Colour?"))], other=[say("Never mind, then.")])
    thread.wait()
    assert thread.answer("[[play:other]]") == "Never mind, then."
    assert thread.get()["interrupts"] == {}


def test_a_background_tasks_question_is_answered_while_the_lead_is_idle(thread, model):
    model.plays(
        lead=[calls(background("sub")), say("Started.")],
        sub=[calls(call("ask_user", question="Go on?"), gate="ask"), ECHO],
    )
    thread.wait()
    model.open("ask")
    thread.await_statuses("waiting")
    thread.resume("Yes.")
    thread.settle()
    assert thread.tasks()[0]["result"] == "The user answered: Yes."


def test_briefs_are_approved_edited_or_dropped_before_they_spend_anything(thread, model):
    model.plays(lead=fan_out("sub", "abc"), sub=[say("found <tag>", gate="end")])
    first, second, third = thread.wait(review_delegations=True)["__interrupt__"]
    assert (first["value"]["kind"], first["value"]["brief"]) == ("review", "[[play:sub:a]]")
    assert (thread.tasks(), model.requests("sub")) == ([], [])
    assert thread.post("/runs", {"command": {"resume": {first["id"]: "perhaps"}}}).status_code == 422

    thread.post("/runs", {"command": {"resume": {first["id"]: "approve"}}})
    thread.await_statuses("running")
    answers = {second["id"]: {"action": "edit", "brief": "[[play:sub:z]]"}, third["id"]: "drop"}
    thread.post("/runs", {"command": {"resume": answers}})
    thread.await_statuses("running", "running")
    model.open("end")
    thread.settle()

    approved, edited, dropped = thread.results()
    assert approved.endswith("found a") and edited.endswith("found z") and "dropped" in dropped
    assert "changed the brief" in edited


@pytest.mark.parametrize(("verdict", "status", "requests"), [("stop", "cancelled", 4), ("continue", "completed", 8)])
def test_a_spent_budget_pauses_the_whole_tree_with_one_question(thread, model, verdict, status, requests):
    model.plays(lead=fan_out("sub", "abc"), sub=[calls(call("ls"), tokens=3000, gate="go"), say("done <tag>")])
    run = thread.start(max_total_tokens=4000)
    model.await_requests("sub", 3)
    model.open("go")
    values = thread.join(run)
    assert [question["value"]["kind"] for question in values["__interrupt__"]] == ["budget"]
    assert (thread.statuses(), len(model.requests())) == (["waiting"] * 3, 4)

    while "__interrupt__" in values:
        values = thread.resume(verdict)
    assert (thread.statuses(), len(model.requests())) == ([status] * 3, requests)


def test_usage_and_cost_add_up_over_the_tree(thread, model):
    model.plays(lead=fan_out("sub", "ab"), sub=[say("done")])
    total = thread.wait(model_name="gpt-4o")["usage"]
    assert total["input_tokens"] == sum(request["bytes"] // 4 for request in model.requests())
    assert round(total["cost"], 8) == round(total["input_tokens"] * 2.5e-6 + total["output_tokens"] * 1e-5, 8)
    assert all(0 < each["usage"]["cost"] < total["cost"] for each in thread.tasks())


def test_a_steering_message_that_asks_for_review_gets_it(thread, model):
    model.plays(lead=[say("First.", gate="end")], second=fan_out("sub", "a"))
    thread.start()
    model.await_requests("lead")
    second = thread.start("[[play:second]]", strategy="steer", review_delegations=True)
    model.open("end")
    assert thread.join(second)["__interrupt__"][0]["value"]["kind"] == "review"
    assert thread.tasks() == []


def test_silence_after_a_steer_does_not_pass_the_old_answer_off_as_whole(thread, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say("Total is 10", gate="end"), say("")])
    run = thread.start()
    model.await_requests("sub")
    thread.post(f"/tasks/{thread.tasks()[0]['task_id']}/messages", {"text": "Wrong file."})
    model.open("end")
    thread.join(run)
    assert thread.tasks()[0]["stop_reason"] == "no_final_answer"


def test_each_input_gets_the_whole_deadline(thread, model):
    model.plays(lead=[calls(task("sub", subagent_type="hasty")), ECHO], sub=[{"faults": ["hang"] * 9}])
    run = thread.start()
    model.await_requests("sub")
    time.sleep(0.3)
    steered_at = time.time()
    thread.post(f"/tasks/{thread.tasks()[0]['task_id']}/messages", {"text": "Hurry.", "interrupt": True})
    thread.join(run)
    assert thread.statuses() == ["timed_out"] and time.time() - steered_at >= 0.99


def test_a_resumed_run_can_be_cancelled_and_an_answer_to_other_work_cancels_only_that(thread, model):
    ask = calls(call("ask_user", question="Sure?"))
    model.plays(
        lead=[calls(background("sub")), say("Started.")],
        sub=[ask | {"gate": "ask"}, say("x", gate="never")],
        other=[ask, ask],
        busy=[say("x", gate="never")],
    )
    thread.wait()
    thread.wait("[[play:other]]")
    thread.resume("Yes")
    thread.post(f"/runs/{thread.get('/runs')[0]['run_id']}/cancel")
    assert (thread.get()["interrupts"], thread.statuses()) == ({}, ["running"])

    busy = thread.start("[[play:busy]]")
    model.open("ask")
    thread.await_statuses("waiting")
    answer = thread.post("/runs", {"command": {"resume": "Yes"}}).json()["run_id"]
    thread.post(f"/runs/{answer}/cancel")
    assert (thread.get(f"/runs/{busy}")["status"], thread.statuses()) == ("running", ["cancelled"])


def test_a_lead_unblocked_by_stopping_the_asker_goes_on_as_a_run(thread, model):
    model.plays(lead=[calls(task("sub")), {"faults": [400]}], sub=[calls(call("ask_user", question="Sure?"))])
    thread.wait()
    thread.post(f"/tasks/{thread.tasks()[0]['task_id']}/cancel")
    thread.settle()
    assert [run["status"] for run in thread.get("/runs")] == ["error", "success"]
