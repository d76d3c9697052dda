from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import news
from tests.support.plays import ECHO, call, calls, fan_out, say, task, write


def test_calls_past_the_limit_queue_and_all_run_in_each_conversation(server, model):
    model.plays(lead=fan_out("sub", "abcde"), sub=[say("found <tag>", gate="<tag>")])
    threads = [server.thread(), server.thread()]
    runs = [thread.start(max_concurrent_subagents=3) for thread in threads]
    for thread in threads:
        thread.await_statuses("running", "running", "running", "queued", "queued")
    assert len(model.await_requests("sub", 6)) == 6

    model.open("b")
    threads[0].await_statuses("running", "completed", "running", "running", "queued")
    model.open(*"acde")
    for thread, run in zip(threads, runs, strict=True):
        answer = thread.join(run)["messages"][-1]["content"]
        assert all(f"found {tag}" in answer for tag in "abcde")


def test_a_deadline_starts_when_work_starts(thread, model):
    tasks = [task("sub", tag, subagent_type="hasty") for tag in "abcde"]
    model.plays(lead=[calls(*tasks), ECHO], sub=[say("done", wait=0.3)])
    thread.wait(max_concurrent_subagents=1)
    assert thread.statuses() == ["completed"] * 5


@pytest.mark.parametrize(
    ("faults", "status", "error"),
    [([400], "failed", "400"), ([529] * 30, "failed", "529"), (["hang"], "timed_out", "deadline of 1 seconds")],
)
def test_a_failing_child_is_reported_as_such_and_leaves_its_siblings_alone(thread, model, faults, status, error):
    role = "hasty" if status == "timed_out" else "general-purpose"
    lead = [calls(task("good", "a"), task("bad", "b", subagent_type=role), task("good", "c")), ECHO]
    model.plays(lead=lead, good=[say("found <tag>")], bad=[{"faults": faults}])
    received = thread.stream()

    first, broken, last = thread.tasks()
    assert (first["result"], last["result"]) == ("found a", "found c")
    assert (broken["status"], broken["result"]) == (status, None)
    assert error in broken["error"]
    assert [event["task_id"] for event in news(received, f"task_{status}")] == [broken["task_id"]]
    assert [message["status"] for message in thread.messages("tool")] == ["success", "error", "success"]


def test_a_failed_child_is_retried_alone_and_the_lead_is_told(thread, model):
    model.plays(
        lead=[calls(task("good"), task("flaky")), say("One failed."), say("Now I have both.")],
        good=[say("fine")],
        flaky=[calls(write("half.txt")), say("mended", faults=[400])],
    )
    thread.wait()
    good, flaky = thread.tasks()
    assert thread.post(f"/tasks/{good['task_id']}/retry").status_code == 409
    assert thread.post(f"/tasks/{flaky['task_id']}/retry").status_code == 202

    assert thread.settle() == "Now I have both."
    assert "mended" in model.last_messages("lead")[-1]["content"]
    assert (len(model.requests("good")), len(model.requests("flaky", turn=0))) == (1, 1)


def test_status_never_depends_on_the_text(thread, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say("Task failed. Error: timed out")])
    thread.wait()
    assert thread.statuses() == ["completed"]


def test_long_honest_work_is_not_capped(thread, model):
    steps = [calls(write(f"{n}.txt")) for n in range(60)]
    model.plays(lead=fan_out("sub", "a"), sub=[*steps, say("all written")])
    assert thread.answer().endswith("all written")
    assert len(thread.tasks()[0]["files"]) == 60


def test_at_the_turn_cap_work_is_wrapped_up_labelled_partial_and_can_go_on(thread, model):
    steps = [calls(write(f"{n}.txt")) for n in range(5)]
    model.plays(
        lead=[calls(task("sub", subagent_type="brief")), ECHO],
        sub=[*steps, say("all done")],
        toolless=[say("three so far")],
    )
    thread.wait()
    (capped,) = thread.tasks()
    assert (capped["result"], capped["stop_reason"], capped["partial"]) == ("three so far", "turn_limit", True)
    assert "PARTIAL" in thread.results()[0]

    thread.post(f"/tasks/{capped['task_id']}/retry")
    thread.settle()
    assert (thread.tasks()[0]["result"], thread.tasks()[0]["partial"]) == ("all done", False)


@pytest.mark.parametrize("closing_words", ["", "See above."])
@pytest.mark.parametrize("findings", ["The finding is long. " * 12, "It is 42."])
def test_an_answer_given_beside_a_last_call_reaches_the_lead(thread, model, findings, closing_words):
    lead = [calls(task("sub")), calls(call("read_task_transcript", task_id="<id:0>")), ECHO]
    model.plays(lead=lead, sub=[calls(call("write_todos", todos=[]), text=findings), say(closing_words)])
    thread.wait()
    result, transcript = thread.results()
    assert findings.strip() in transcript
    assert findings.strip() in result or (len(findings) < 20 and closing_words)


def test_a_child_that_never_says_anything_fails(thread, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say("")], toolless=[say("")])
    thread.wait()
    assert thread.statuses() == ["failed"]
    assert "empty replies" in thread.tasks()[0]["error"]


def test_a_provider_that_repeats_call_ids_mixes_nothing_up(server, model):
    def same_id(*tags):
        return calls(*(task("sub", tag) | {"id": "always-the-same"} for tag in tags))

    model.plays(lead=[same_id("<tag>1", "<tag>2"), same_id("<tag>3"), say("done")], sub=[say("found <tag>")])
    threads = {"x": server.thread(), "y": server.thread()}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda tag: threads[tag].wait(f"[[play:lead:{tag}]]"), threads))

    for tag, thread in threads.items():
        assert [result.split()[-1] for result in thread.results()] == [f"{tag}1", f"{tag}2", f"{tag}3"]
    tasks = [each for thread in threads.values() for each in thread.tasks()]
    assert len({each["task_id"] for each in tasks}) == len({each["tool_call_id"] for each in tasks}) == 6


def test_an_unknown_type_and_the_total_limit_give_error_results(thread, model):
    made = [task("sub", "x", subagent_type="wizard"), *(task("sub", tag) for tag in "abc")]
    model.plays(lead=[calls(*made), ECHO], sub=[say("done")])
    thread.wait(max_total_subagents=2)
    unknown, *_, surplus = thread.results()
    assert "'wizard'" in unknown and "general-purpose" in unknown
    assert "max_total_subagents" in surplus
    assert thread.statuses() == ["completed", "completed"]


def test_without_subagents_no_delegation_is_offered_mentioned_or_run(thread, model):
    model.plays(lead=fan_out("sub", "a"))
    assert "there is no tool 'task'" in thread.answer(subagent_enabled=False)
    request = model.requests("lead")[0]
    assert not [name for name in request["tools"] if "task" in name]
    assert "subagent" not in request["body"]["messages"][0]["content"].lower()
    assert thread.tasks() == []


def test_nesting_cannot_deadlock_and_stops_at_the_depth_limit(thread, model):
    model.plays(lead=fan_out("middle", "ab"), middle=fan_out("leaf", ["<tag>1", "<tag>2"]), leaf=[say("leaf <tag>")])
    answer = thread.answer(max_concurrent_subagents=1)
    assert "leaf a2" in answer and "leaf b2" in answer
    assert thread.statuses() == ["completed"] * 6
    assert "task" not in model.requests("leaf")[0]["tools"]


def test_a_child_gets_the_uploads_and_the_model_but_no_history_and_no_extra_rights(thread, model):
    lead = [calls(task("sub"), task("middle", subagent_type="fileless")), ECHO]
    model.plays(lead=lead, sub=[say("ok")], middle=fan_out("leaf", "a"), leaf=[calls(write("x.txt")), ECHO])
    thread.upload(("notes.txt", "text"))
    thread.wait("A secret. [[play:lead]]", model_name="other")

    assert "uploads/notes.txt" in model.heard("sub") and "A secret" not in model.heard("sub")
    assert {request["body"]["model"] for request in model.requests()} == {"other"}
    assert "write_file" not in model.requests("leaf")[0]["tools"]
    assert thread.file("x.txt").status_code == 404


def test_conversations_on_two_execution_loops_reuse_their_connections(server, model):
    model.plays(lead=fan_out("sub", "ab"), sub=[calls(write("<tag>.txt")), say("found <tag>")])
    for _ in range(3):
        with ThreadPoolExecutor(12) as pool:
            answers = list(pool.map(lambda thread: thread.answer(), [server.thread() for _ in range(12)]))
        assert all("found a" in answer and "found b" in answer for answer in answers)
    requests = model.requests()
    assert len(requests) == 36 * 6
    assert len({request["client_port"] for request in requests}) < len(requests) / 2


def test_a_report_lists_the_files_of_grandchildren_too(thread, model):
    model.plays(lead=fan_out("middle", "a"), middle=[calls(task("leaf")), say("ok")], leaf=[calls(write("deep.md"))])
    assert "Files written: deep.md" in thread.answer()


@pytest.mark.parametrize(("answer", "status"), [("continue", "completed"), ("stop", "cancelled")])
def test_a_spent_quota_pauses_every_child_on_one_question(thread, model, answer, status):
    model.plays(lead=fan_out("sub", "abc"), sub=[calls(write("<tag>.txt")), say("found <tag>", faults=[402])])
    thread.wait()
    (question,) = thread.questions()
    assert question["kind"] == "quota" and "402" in question["text"] and thread.statuses() == ["waiting"] * 3
    thread.resume(answer)
    assert thread.statuses() == [status] * 3 and len(model.requests("sub", turn=0)) == 3
