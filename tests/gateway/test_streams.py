import pytest

from tests.support.client import frames, run_body, streamed_text
from tests.support.plays import calls, fan_out, say, task

WORDS = " ".join(f"w{n}" for n in range(30))


def follow(thread, path, last_id=None, until=lambda frame: False):
    received = []
    with thread.http.stream("GET", path, headers={"Last-Event-ID": last_id} if last_id else {}) as response:
        for frame in frames(response):
            received.append(frame)
            if until(frame):
                break
    return received


def run_succeeded(frame):
    return frame.event == "run" and frame.data["status"] == "success"


def test_a_run_outlives_its_stream_which_resumes_at_any_point(thread, model):
    model.plays(lead=[calls(task("sub")), say(WORDS, pace=0.01)], sub=[say(WORDS, pace=0.01)])
    with thread.open_stream() as response:
        location = "/api" + response.headers["location"]
    whole = follow(thread, location)[1:]
    assert streamed_text(whole) == streamed_text(whole, f"messages|{thread.tasks()[0]['task_id']}") == WORDS

    for position, frame in enumerate(whole):
        if frame.id:
            assert follow(thread, location, frame.id)[1:] == whole[position + 1 :]


def test_a_childs_text_never_appears_as_the_leads(thread, model):
    model.plays(lead=[calls(task("sub")), say("Mine.")], sub=[say("Theirs.")])
    body = run_body() | {"stream_mode": ["messages-tuple", "values", "updates"]}
    with thread.http.stream("POST", f"{thread.path}/runs/stream", json=body) as response:
        received = list(frames(response))
    assert {frame.event for frame in received} == {"metadata", "messages", "values", "updates"}
    assert streamed_text(received) == "Mine."
    assert [message["content"] for message in thread.messages("ai")] == ["", "Mine."]


def test_a_failed_run_ends_its_stream_with_an_error(thread, model):
    model.plays(lead=[{"faults": [400]}])
    last = thread.stream()[-1]
    assert last.event == "error" and "scripted failure 400" in last.data["message"]


def test_the_conversations_stream_outlives_runs_and_resumes(thread, model):
    model.plays(lead=[say("answer <tag>")])
    with thread.http.stream("GET", f"{thread.path}/events") as response:
        live = frames(response)
        for tag in "ab":
            thread.start(f"[[play:lead:{tag}]]")
            last = next(frame for frame in live if frame.event == "idle")
    thread.wait("[[play:lead:c]]")
    assert streamed_text(follow(thread, f"{thread.path}/events", last.id, run_succeeded)) == "answer c"


@pytest.mark.parametrize("cursor", ["99999", "nonsense", "²"])
def test_an_unknown_cursor_gets_a_fresh_snapshot(thread, model, cursor):
    model.plays(lead=[say("Hello.")])
    thread.wait()
    gap, values = follow(thread, f"{thread.path}/events", cursor.encode("latin-1"), lambda f: f.event == "values")
    assert (gap.event, values.data["messages"][-1]["content"]) == ("gap", "Hello.")


def test_a_finished_run_replays_and_ends_after_a_restart(start_server, model):
    model.plays(lead=fan_out("sub", "ab"), sub=[say(WORDS)])
    server = start_server()
    thread = server.thread()
    before = thread.stream()
    tasks, values = thread.tasks(), thread.get()
    server.restart()

    after = follow(thread, f"{thread.path}/runs/{before[0].data['run_id']}/stream?stream_mode=messages-tuple", "-1")
    assert streamed_text(after) == streamed_text(before)
    assert (thread.tasks(), thread.get()) == (tasks, values)


def test_an_idempotency_key_makes_one_run(thread, model):
    model.plays(lead=[say("Once.")])
    replies = [thread.post("/runs/wait", run_body(), headers={"Idempotency-Key": "k"}).json() for _ in range(2)]
    assert replies[0] == replies[1]
    assert len(model.requests()) == 1
