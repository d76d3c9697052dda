"""Where Leadhand is meant to differ from the reference: by feature, what the check sees of ours, and why."""

from tests.compatibility.refusals import BY_NAME, REFUSALS

EDGES = ["__start__ > model", "model > __end__", "model > model", "model > tools", "tools > model"]
INTENDED = {
    "`assistants.get_graph`": ({"edges": EDGES}, "The model may be called again without a tool call."),
    "`threads.create`, `get`": ({"missing fields": []}, "A new thread has every field."),
    "`threads.update`": ({"return_minimal": "the thread"}, "The `Prefer` header is ignored."),
    "`threads.get_history`": (
        {"messages": [4, 3, 2, 1], "next": ["model", "tools", "model"]},
        "There is no empty state before the first message.",
    ),
    "`threads.get_history`: `limit`, `before`": (
        {"before an id": [2, 1], "before a checkpoint": [2, 1]},
        "Every form that the clients send works.",
    ),
    "An unknown run or assistant": ({"assistant": 404}, "It is the status that `assistants.get` gives."),
    "`runs.cancel`": ({"again": "accepted"}, "A cancel can be retried safely."),
    "Threadless `runs.wait`, `stream`": (
        {"its thread afterwards": "accepted"},
        "The thread is kept, with the files that the run wrote.",
    ),
    "A repeated `Idempotency-Key`": ({"runs": 1}, "A request can be retried safely."),
    "`runs.join_stream` of a finished run": (
        {"two modes": ["messages", "updates"], "without Last-Event-ID": ["updates"]},
        "Every mode that is asked for is sent, from the run's start.",
    ),
    "`Last-Event-ID`": ({"events after": ["metadata", "updates"]}, "Every connection opens with `metadata`."),
    "`runs.cancel` in mid-reply": (
        {"messages": ["human", "ai", "tool", "ai"]},
        "Text that was already streamed is kept.",
    ),
} | {feature: ({"answer": BY_NAME}, "") for feature in REFUSALS}


def differences(reference, ours):
    """By feature, the facts in which ours differs."""
    found = {
        feature: {fact: value for fact, value in seen.items() if reference[feature].get(fact, ...) != value}
        for feature, seen in ours.items()
    }
    return {feature: facts for feature, facts in found.items() if facts}
