"""Streams. A check's docstring is its row's name, and it returns what it saw, free of ids and times."""

import itertools
import time

from tests.compatibility.session import answer, kinds, settled

MODES = ["values", "updates", "messages-tuple", "custom"]


def data(parts, event):
    return [part.data for part in parts if part.event == event]


def events(parts):
    """Each name once, with any namespace shortened to a star."""
    return sorted({f"{part.event.split('|')[0]}|*" if "|" in part.event else part.event for part in parts})


def text(parts, event="messages"):
    return "".join(chunk["content"] for chunk, _ in data(parts, event) if chunk["type"] == "AIMessageChunk")


def nodes(parts):
    return [f"{node}: {' '.join(kinds(update))}" for each in data(parts, "updates") for node, update in each.items()]


def values(s):
    """`runs.stream`: `values`"""
    parts = list(s.stream("write"))
    return {
        "first": [parts[0].event, *sorted(parts[0].data)],
        "events": events(parts),
        "messages": [len(each["messages"]) for each in data(parts, "values")],
    }


def updates(s):
    """`runs.stream`: `updates`"""
    return {"nodes": nodes(s.stream("write", "updates"))}


def messages(s):
    """`runs.stream`: `messages-tuple`"""
    parts = list(s.stream("write", "messages-tuple"))
    told, stored = data(parts, "messages"), s.threads.get(s.thread)["values"]["messages"]
    calls = [call for chunk, _ in told for call in chunk.get("tool_call_chunks", [])]
    return {
        "types": sorted({f"{about['langgraph_node']}: {chunk['type']}" for chunk, about in told}),
        "text": text(parts),
        "arguments": "".join(call["args"] for call in calls).replace(" ", ""),
        "ids as stored": {chunk["id"] for chunk, _ in told} == {message["id"] for message in stored[1:]},
    }


def custom(s):
    """`runs.stream`: `custom`"""
    told = data(s.stream("delegate", "custom"), "custom")
    return {"task_started": [each["description"] for each in told if each["type"] == "task_started"]}


def subgraphs(s):
    """`stream_subgraphs`"""
    without, parts = (list(s.stream("delegate", MODES, stream_subgraphs=on)) for on in (False, True))
    [child] = {part.event for part in parts if part.event.startswith("messages|")}
    return {"off": events(without), "on": events(parts), "the child's text": text(parts, child)}


def paused(s):
    """A pause in a stream"""
    parts = list(s.stream("ask", ["values", "updates"]))
    return {"`__interrupt__` in": events(part for part in parts if "__interrupt__" in part.data)}


def join_stream(s):
    """`runs.join_stream` of a running run"""
    run = s.hold(stream_mode=["values", "updates"], stream_resumable=True)
    parts = s.runs.join_stream(s.thread, run, stream_mode="values", last_event_id="-1")
    next(part for part in parts if part.event == "values")
    s.release()
    rest = list(parts)
    return {"events": events(rest), "messages": [len(each["messages"]) for each in data(rest, "values")]}


def join_a_finished_run(s):
    """`runs.join_stream` of a finished run"""
    s.join(run := s.create(stream_mode=["updates", "messages-tuple"], stream_resumable=True))

    def joined(mode, last_id="-1"):
        parts = s.runs.join_stream(s.thread, run, stream_mode=mode, last_event_id=last_id)
        return events(part for part in parts if part.event != "metadata")

    return {
        "the run's modes": joined(None),
        "one mode": joined("updates"),
        "two modes": joined(["messages-tuple", "updates"]),
        "without Last-Event-ID": joined("updates", None),
    }


def last_event_id(s):
    """`Last-Event-ID`"""
    parts = s.stream("slow", "updates", stream_resumable=True)
    opening, *heard = itertools.islice(parts, 3)
    parts.close()
    s.release()
    rest = list(s.runs.join_stream(s.thread, opening.data["run_id"], stream_mode="updates", last_event_id=heard[-1].id))
    return {"before": nodes(heard), "after": nodes(rest), "events after": events(rest)}


def cancel_in_mid_reply(s):
    """`runs.cancel` in mid-reply"""
    parts = s.stream("slow", "messages-tuple")
    run = next(parts).data["run_id"]
    next(part for part in parts if text([part]))
    s.runs.cancel(s.thread, run, wait=True)
    ending = [part.event for part in parts if part.event != "messages"]
    return {"the stream ends with": ending, "messages": kinds(s.threads.get_state(s.thread)["values"])}


def _leave(s, **options):
    parts = s.stream("held", **options)
    run = next(parts).data["run_id"]
    s.await_held()
    parts.close()
    return run


def disconnect(s):
    """A disconnect, by default"""
    run = _leave(s)
    time.sleep(1)  # time for a wrong cancellation to show
    s.release()
    return {"answer": answer(s.join(run)), "run": s.status(run)}


def disconnect_cancels(s):
    """A disconnect, with `on_disconnect="cancel"`"""
    run = _leave(s, on_disconnect="cancel")
    return {"run": settled(lambda: s.status(run), "interrupted")}
