"""An outgoing request, put into the one shape that strict servers accept.

That shape is one system message, then a user message; no two assistant messages in a row;
and each tool call followed directly by exactly one result, under an id that no other call has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from langchain_core.messages import BaseMessage

from leadhand.events import Json, Reply
from leadhand.text import estimate_tokens

NO_RESULT = "This call has no result."


@dataclass
class Request:
    model: str
    tools: list[Json]
    may_call: bool
    messages: list[Json] = field(default_factory=list)  # in Chat Completions' format
    response_format: Json | None = None  # heeded on the Chat Completions wire only

    def estimated_tokens(self) -> int:
        return estimate_tokens(msgspec.json.encode([self.messages, self.tools]).decode())

    def alternate_roles(self) -> None:
        """Join user messages that follow each other, for the chat templates that demand it."""
        messages, self.messages = self.messages, []
        for message in messages:
            _add(self.messages, message)


def build_request(model: str, history: Sequence[BaseMessage], tools: list[Json], may_call: bool) -> Request:
    request = Request(model, tools, may_call)
    results = {getattr(message, "tool_call_id", None): message for message in history if message.type == "tool"}
    used_ids: set[str] = set()
    for message in history:
        text = message.content if isinstance(message.content, str) else str(message.text)
        if message.type == "ai":
            _add_reply(request, message, text, results, used_ids)
        elif message.type == "system" and all(earlier["role"] == "system" for earlier in request.messages):
            _add(request.messages, {"role": "system", "content": text})
        elif message.type != "tool":
            request.messages.append({"role": "user", "content": text})
    return request


def _add_reply(
    request: Request, message: BaseMessage, text: str, results: dict[str | None, BaseMessage], used_ids: set[str]
) -> None:
    tool_calls = getattr(message, "tool_calls", [])
    if not text.strip() and not tool_calls:
        return
    if all(earlier["role"] == "system" for earlier in request.messages):
        request.messages.append({"role": "user", "content": "(The conversation begins.)"})
    reply: Reply | None = message.response_metadata.get("reply")
    own = {call.id: call for call in reply.calls} if reply and reply.model == request.model else {}
    calls, answers = [], []
    for call in tool_calls:
        original = own.get(call["id"])
        # Some models were trained on their provider's ids, so those go back wherever they can.
        wire_id = original.provider_id if original else ""
        wire_id = call["id"] if not wire_id or wire_id in used_ids else wire_id
        used_ids.add(wire_id)
        function = {"name": call["name"], "arguments": msgspec.json.encode(call["args"]).decode()}
        calls.append({**(original.native if original else {}), "id": wire_id, "type": "function", "function": function})
        result = results.get(call["id"])
        content = NO_RESULT if result is None else result.content if isinstance(result.content, str) else result.text
        answers.append({"role": "tool", "tool_call_id": wire_id, "content": str(content) or "(empty)"})
    wire: Json = {"role": "assistant", "content": text}
    if reply and reply.model == request.model and reply.text == text:
        wire |= {name: reply.reasoning if value is True else value for name, value in reply.native.items()}
    if calls:
        wire["tool_calls"] = calls
    _add(request.messages, wire)
    request.messages += answers


def _add(messages: list[Json], message: Json) -> None:
    if messages and messages[-1]["role"] == message["role"] != "tool":
        message["content"] = f"{messages.pop()['content']}\n\n{message['content']}"
    messages.append(message)
