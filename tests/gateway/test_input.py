"""Bad input gets a 4xx that names it, and files arrive whole."""

from urllib.parse import quote

import pytest

from tests.support.client import run_body
from tests.support.plays import calls, say, task


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"context": {"max_concurrent_subagents": 0}}, "max_concurrent_subagents: Expected int >= 1"),
        ({"config": {"configurable": {"max_concurrent_subagents": 1001}}}, "max_concurrent_subagents"),
        ({"config": {"context": {"max_total_subagents": "many"}}}, "max_total_subagents"),
        ({"context": {"max_subagent_depth": True}}, "max_subagent_depth"),
        ({"context": {"max_total_tokens": -5}}, "max_total_tokens"),
        ({"context": {"subagent_enabled": "no"}}, "subagent_enabled"),
        ({"context": {"max_concurent_subagents": 2}}, "Did you mean max_concurrent_subagents"),
        ({"context": {"model_name": "anthropic:claude"}}, "model_name: anthropic:claude needs ANTHROPIC_API_KEY"),
        ({"context": {"model_name": "local:some/repo"}}, "model_name"),
        ({"input": None}, "input.messages"),
        ({"input": {"messages": []}}, "input.messages"),
        ({"input": {"messages": [{"role": "assistant", "content": "Hi"}]}}, "from the user"),
        ({"input": {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}}, "only text"),
        ({"input": {"messages": " "}}, "empty"),
        ({"input": {"messages": "x" * 1_000_001}}, "1,000,000 characters"),
        ({"subagent_enabled": False}, "subagent_enabled belongs in context"),
        ({"input": None, "command": {"resume": 1, "goto": ["x"]}}, "command: goto is not supported"),
        ({"input": None, "command": {"resume": 1}, "context": {"max_subagent_depth": 0}}, "max_subagent_depth"),
        ({"stream_mode": "debug"}, "stream_mode"),
        ({"multitask_strategy": "rollback"}, "multitask_strategy: 'rollback' is not supported"),
        ({"webhook": "/relative"}, "webhook: '/relative' is not a web address"),
        ({"interrupt_before": ["tools"]}, "interrupt_before is not supported"),
        ({"config": {"configurable": {"checkpoint_id": "x"}}}, "checkpoint_id is not supported"),
        ({"on_completion": "delete"}, "on_completion: 'delete' is not supported"),
        ({"made_up": 1}, "made_up is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_run_is_refused_and_leaves_no_trace(thread, change, named):
    response = thread.post("/runs", run_body() | change)
    assert response.status_code == 422 and named in response.json()["detail"]
    assert thread.get("/runs") == []


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"input": {"messages": "\\ud83d"}}', b"[" * 100_000, b"\xff"])
def test_a_body_that_is_no_run_is_refused(thread, content):
    assert thread.post("/runs", content=content, headers={"content-type": "application/json"}).is_client_error


def test_what_does_not_exist_is_a_404(server, thread):
    missing = "00000000-0000-4000-8000-000000000000"
    paths = [f"/api/threads/{missing}", "/api/threads/x/tasks", f"/api/threads/{missing}/events", f"/threads/{missing}"]
    paths += [f"{thread.path}/{rest}" for rest in ("runs/x", "runs/x/stream", "runs/x/join", f"tasks/{thread.id}")]
    paths += [f"{thread.path}/artifacts/{name}" for name in ("none.txt", "x" * 300)]
    assert [server.http.get(path).status_code for path in paths] == [404] * len(paths)
    assert server.http.post(f"/api/threads/{missing}/uploads", files={"files": ("a", "a")}).status_code == 404
    assert "lead_agent" in thread.post("/runs", run_body(assistant_id="nobody")).json()["detail"]
    assert server.http.post("/api/threads", json={"thread_id": thread.id}).status_code == 409


@pytest.mark.parametrize("place", [["context"], ["config", "context"], ["config", "configurable"]])
def test_options_are_read_from_each_usual_place(thread, model, place):
    model.plays(lead=[calls(task("sub")), say("Done.")])
    options = {"subagent_enabled": False, "max_total_tokens": 1e9, "a_clients_own_key": 1}
    for key in reversed(place):
        options = {key: options}
    thread.post("/runs/wait", run_body() | options)
    assert thread.tasks() == []
    assert thread.get("/runs")[0]["kwargs"]["context"]["max_concurrent_subagents"] == 8


def test_uploads_keep_ordinary_names_and_never_replace_each_other(thread):
    names = [
        "a.txt",
        "a.txt",
        "photo (1).png",
        "a#b?.md",
        "100%.txt",
        "报告.md",
        "v1.2 draft for the board",
        "../../up.txt",
        "..",
        "长" * 200 + ".txt",
    ]
    paths = thread.upload(*((name, f"content {n}") for n, name in enumerate(names)))
    stored = ["a.txt", "a (2).txt", *names[2:7], "up.txt", "upload", "长" * 66 + ".txt"]
    assert paths == [f"uploads/{name}" for name in stored]
    assert [thread.file(quote(path)).text for path in paths] == [f"content {n}" for n in range(len(names))]


def test_an_oversized_upload_is_refused_with_the_limit(thread):
    thread.upload(("a.txt", "kept"))
    response = thread.post("/uploads", files={"files": ("a.txt", b"x" * 5_000_001)})
    assert response.status_code == 413 and "5 MB" in response.json()["detail"]
    assert thread.file("uploads/a.txt").text == "kept"
    assert "files" in thread.post("/uploads", files={"wrong": ("a.txt", "x")}).json()["detail"]


@pytest.mark.parametrize("name", ["page.html", "image.svg", "data.xml", "script.js"])
def test_active_files_are_downloaded_and_never_run(thread, name):
    headers = thread.file(thread.upload((name, "<script>alert(1)</script>"))[0]).headers
    assert headers["content-disposition"].startswith("attachment")
    assert headers["content-security-policy"].startswith("sandbox")
    assert headers["content-type"] == ("image/svg+xml" if name == "image.svg" else "application/octet-stream")


def test_a_text_file_is_served_in_its_own_encoding(thread):
    text = "Die Größe der Straße für Müller kostet 5 €."
    assert thread.file(thread.upload(("a.txt", text.encode("cp1252")))[0]).text == text


def test_a_body_that_is_not_json_says_so(thread):
    assert "Content-Type" in thread.post("/runs", data={"input": "x"}).json()["detail"]
    broken = thread.post("/runs", content="{,}", headers={"content-type": "application/json"})
    assert "not valid JSON" in broken.json()["detail"]
