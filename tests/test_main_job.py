"""Three uploads, three subagents side by side, one answer: in the browser, through the API and from a terminal."""

import subprocess

import pytest
from langgraph_sdk import get_sync_client
from playwright.sync_api import expect

from tests.support.client import news, streamed_text
from tests.support.plays import ECHO, call, calls, fan_out
from tests.support.processes import KEY, LEADHAND, clean_environment

FILES = {"a.txt": "Apples ripen in autumn.", "b.txt": "Bees dance.", "c.txt": "Comets have two tails."}
REQUEST = "Summarise each file. [[play:lead]]"


@pytest.fixture
def files(model, tmp_path):
    reader = [calls(call("read_file", path="uploads/<tag>")), {"text": "**Summary:** ", "echo": True, "gate": "end"}]
    model.plays(lead=fan_out("reader", FILES), reader=reader)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in FILES]


def test_in_the_browser(server, model, visit, files):
    page = visit(server)
    page.set_input_files("[name=files]", files)
    page.get_by_label("Message").fill(REQUEST)
    page.keyboard.press("Enter")

    running = page.locator(".card[data-status=running] .draft")
    expect(running).to_have_text([f"Summary: {text}" for text in FILES.values()])
    assert len({card.evaluate("card => card.offsetTop") for card in page.locator(".card").all()}) == 1
    expect(page.locator(".tally")).to_have_text("3 running")

    model.open("end")
    expect(page.locator(".card[data-status=completed]")).to_have_count(3)
    for text in FILES.values():
        expect(page.locator(".reply").last).to_contain_text(text)
    expect(page.locator("#stop")).to_have_count(0)


def test_through_the_api(thread, model, files):
    model.open("end")
    assert thread.upload(*FILES.items()) == [f"uploads/{name}" for name in FILES]
    received = thread.stream(REQUEST)

    assert "- uploads/a.txt\n- uploads/b.txt\n- uploads/c.txt" in model.heard("lead", turn=0)
    for task, text in zip(thread.tasks(), FILES.values(), strict=True):
        assert (task["status"], task["result"], task["parent_id"]) == ("completed", f"**Summary:** {text}", thread.id)
        assert streamed_text(received, f"messages|{task['task_id']}") == task["result"]
        told = [f.data["type"] for f in received if f.event == "custom" and f.data["task_id"] == task["task_id"]]
        assert told == ["task_queued", "task_started", *["task_running"] * 3, "task_completed"]
        assert text in streamed_text(received)
    call_ids = [made["id"] for made in thread.messages("ai")[0]["tool_calls"]]
    assert [event["tool_call_id"] for event in news(received, "task_started")] == call_ids


def test_with_the_langgraph_sdk(server, model):
    model.plays(lead=fan_out("sub", "ab"), sub=[{"text": "found <tag>"}], again=[{"text": "Hello", **ECHO}])
    with get_sync_client(url=f"{server.url}/api", api_key=KEY) as client:
        thread_id = client.threads.create()["thread_id"]
        parts = list(client.runs.stream(thread_id, "lead_agent", input={"messages": [("user", "[[play:lead]]")]}))
        assert [part.event for part in parts] == ["metadata", *["values"] * 4]
        assert "found b" in parts[-1].data["messages"][-1]["content"]

        run = client.runs.create(thread_id, "lead_agent", input={"messages": "[[play:again]]"})
        assert client.runs.join(thread_id, run["run_id"])["messages"][-1]["content"] == "Hello"
        assert client.runs.get(thread_id, run["run_id"])["status"] == "success"
        assert [each["run_id"] for each in client.runs.list(thread_id)] == [run["run_id"], parts[0].data["run_id"]]
        assert client.threads.get(thread_id)["status"] == "idle"
        assert client.threads.search(limit=1)[0]["thread_id"] == thread_id


def test_from_a_terminal(model, files, tmp_path):
    model.open("end")
    command = [LEADHAND, "run", REQUEST, "--data-dir", "data", *(f"--file={file}" for file in files)]
    done = subprocess.run(
        command, cwd=tmp_path, env=clean_environment(**model.variables), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in FILES.values())
    assert "reader b.txt: completed" in done.stderr
