"""One scripted run that uses every way of delegating, and what must hold of its log however it was interrupted."""

import contextlib
import json
import sqlite3
from collections import Counter

from tests.support.plays import ECHO, background, call, calls, say, task, write

REQUEST = "[[play:lead]]"
WORKERS = ["a", "b", "n1", "n2", "far"]


def plays(pace=0):
    plan = call("write_todos", todos=[{"subject": "Work", "status": "completed"}])
    append = call("edit_file", path="<tag>.txt", old_string="END", new_string="once END")
    lead = [
        calls(
            plan,
            task("worker", "a"),
            background("worker", "far"),
            task("middle", "n"),
            task("asker"),
            pace=pace,
            resumes=True,
        ),
        calls(call("wait_async_tasks", task_ids=["<id:1>"], timeout_seconds=600), task("worker", "b")),
        calls(background("late")),
        *[say("Done.", pace=pace)] * 3,
    ]
    return {
        "lead": lead,
        "worker": [calls(write("<tag>.txt", "END"), pace=pace), calls(append, pace=pace), say("made <tag>", pace=pace)],
        "middle": [calls(task("worker", "n1"), task("worker", "n2"), pace=pace, resumes=True), ECHO],
        "asker": [calls(call("ask_user", question="Sure?")), ECHO],
        "late": [say("made late", tokens=5, pace=pace)],
    }


def stored_events(data_dir, thread_id):
    with contextlib.closing(sqlite3.connect(data_dir / "leadhand.db")) as database:
        rows = database.execute("select events from commits where thread_id = ? order by first_seq", [thread_id])
        return [event for (events,) in rows for event in json.loads(events)]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def check_log(events):
    """Holds of any finished conversation: nothing doubled, nothing lost."""
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    made = [each["id"] for event in of_type(events, "Replied") for each in event["reply"].get("calls", [])]
    assert sorted(event["call_id"] for event in of_type(events, "ToolFinished")) == sorted(made), "one result per call"
    for kind in ("ToolStarted", "AgentSpawned"):
        counts = Counter(event["call_id"] for event in of_type(events, kind) if "call_id" in event)
        assert set(counts.values()) <= {1}, f"{kind} twice for one call"
    taken = Counter(mail for event in events for mail in event.get("ids", []) + event.get("unread", []))
    assert set(taken.values()) <= {1}, "mail read twice"
    assert all(event["id"] in taken for event in of_type(events, "MailSent")), "mail lost"


def check_rich_run(events, workspace):
    """Returns how many writes had an unknown outcome, which the model was told and which were not repeated."""
    check_log(events)
    children = of_type(events, "AgentSpawned")
    endings = of_type(events, "TurnEnded")
    assert len(children) == 8
    assert {event["status"] for event in endings} == {"completed"}
    assert Counter(event["agent"] for event in endings if event["agent"] != events[0]["agent"]) == {
        child["agent"]: 1 for child in children
    }
    results = " ".join(event["text"] for event in of_type(events, "ToolFinished"))
    assert all(f"made {tag}" in results for tag in WORKERS) and "The user answered: Yes" in results
    sent = {event["id"] for event in of_type(events, "MailSent")}
    notices = [mail for event in of_type(events, "MailRead") for mail in event["ids"] if mail not in sent]
    notices += [mail for event in of_type(events, "ToolFinished") for mail in event.get("reported", [])]
    assert len(notices) == len(set(notices)) == 2, "each background task reports once"

    unknown = results.count("whether it took effect is unknown")
    contents = [file.read_text() for file in workspace.glob("*.txt")]
    assert set(contents) <= {"END", "once END"}, "a write was repeated"
    assert contents.count("once END") >= len(WORKERS) - unknown
    return unknown
