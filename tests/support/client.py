"""A conversation, driven over HTTP as a user's script would drive it."""

import json
import time
from typing import NamedTuple


class Frame(NamedTuple):
    event: str
    data: object
    id: str | None


def eventually(check, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def frames(response):
    response.raise_for_status()
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield Frame(fields["event"], json.loads(fields["data"]), fields.get("id"))
            fields = {}


def streamed_text(received, event="messages"):
    chunks = [frame.data[0] for frame in received if frame.event == event]
    return "".join(chunk["content"] for chunk in chunks if chunk["type"] == "AIMessageChunk")


def news(received, kind):
    return [frame.data for frame in received if frame.event == "custom" and frame.data["type"] == kind]


def run_body(text="[[play:lead]]", assistant_id="lead_agent", strategy="enqueue", **options):
    messages = [{"role": "user", "content": text}]
    return {
        "assistant_id": assistant_id,
        "input": {"messages": messages},
        "context": options,
        "multitask_strategy": strategy,
    }


class Thread:
    def __init__(self, http, thread_id):
        self.http, self.id = http, thread_id
        self.path = f"/api/threads/{thread_id}"

    def get(self, path=""):
        return self.http.get(self.path + path).raise_for_status().json()

    def post(self, path, body=None, **more):
        return self.http.post(self.path + path, json=body, **more)

    def upload(self, *files):
        parts = [("files", file) for file in files]
        return [each["path"] for each in self.post("/uploads", files=parts).raise_for_status().json()["files"]]

    def file(self, path):
        return self.http.get(f"{self.path}/artifacts/{path}")

    def start(self, *args, **options):
        return self.post("/runs", run_body(*args, **options)).raise_for_status().json()["run_id"]

    def wait(self, *args, **options):
        return self.post("/runs/wait", run_body(*args, **options)).raise_for_status().json()

    def answer(self, *args, **options):
        values = self.wait(*args, **options)
        assert "messages" in values, values
        return values["messages"][-1]["content"]

    def join(self, run_id):
        return self.get(f"/runs/{run_id}/join")

    def resume(self, answer):
        return self.post("/runs/wait", {"command": {"resume": answer}}).raise_for_status().json()

    def open_stream(self, *args, modes=("messages-tuple", "custom"), **options):
        body = run_body(*args, **options) | {"stream_mode": list(modes), "stream_subgraphs": True}
        return self.http.stream("POST", f"{self.path}/runs/stream", json=body)

    def stream(self, *args, **options):
        with self.open_stream(*args, **options) as response:
            return list(frames(response))

    def questions(self):
        return [each["value"] for asked in self.get()["interrupts"].values() for each in asked]

    def tasks(self):
        return self.get("/tasks")

    def statuses(self):
        return [task["status"] for task in self.tasks()]

    def await_statuses(self, *statuses):
        eventually(lambda: self.statuses() == list(statuses))
        return self.tasks()

    def messages(self, kind=None):
        return [message for message in self.get()["values"]["messages"] if kind in (None, message["type"])]

    def results(self):
        return [message["content"] for message in self.messages("tool")]

    def settle(self):
        """Wait until nothing is queued or running, and return the last thing said."""
        eventually(lambda: not {"queued", "running"} & set(self.statuses()) and self.get()["status"] != "busy")
        return self.messages()[-1]["content"]
