"""Shorthand for Chat Completions streams and for histories."""

from langchain_core.messages import HumanMessage, ToolMessage

from leadhand.events import Call, Reply, new_id
from leadhand.models.reply import as_message

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def says(text="Fine.", **usage):
    return [chunk("stop", content=text), *([{"choices": [], "usage": usage}] if usage else [])]


def calling(name, *arguments):
    made = [{"index": at, "function": {"name": name, "arguments": each}} for at, each in enumerate(arguments)]
    return [chunk("tool_calls", tool_calls=made)]


def tool(name, schema):
    return {"type": "function", "function": {"name": name, "description": "A tool", "parameters": schema}}


def after_tools(*images_of_each):
    """A history in which another model made one call for each list of images."""
    calls = [Call(f"call_{new_id()[:8]}", "look", {}) for _ in images_of_each]
    results = [
        ToolMessage("Seen.", tool_call_id=call.id, additional_kwargs={"images": list(map(str, images))})
        for call, images in zip(calls, images_of_each, strict=True)
    ]
    return [HumanMessage("Look."), as_message(Reply(new_id(), calls=calls, model="other:model")), *results]
