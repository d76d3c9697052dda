"""An outgoing request, put into the one shape that strict servers accept.

That shape is one system message, then a user message; no two assistant messages in a row;
and each tool call followed directly by exactly one result, under an id that no other call has.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from langchain_core.messages import BaseMessage

from leadhand.events import Json, Reply
from leadhand.models.images import Images
from leadhand.models.schemas import made_plain, with_object_root
from leadhand.text import estimate_tokens, well_formed

NO_RESULT = "This call has no result."
IMAGE_TOKENS = 1500
NOT_SIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's own placeholder
_WORD = re.compile(r"[一-鿿]{1,3}|[^\W一-鿿]+")


@dataclass
class Request:
    model: str
    may_call: bool
    window: int
    quirks: frozenset[str]
    max_output_tokens: int | None = None
    reasoning_field: str = "same"
    response_format: Json | None = None  # heeded on the Chat Completions wire only
    messages: list[Json] = field(default_factory=list)  # in Chat Completions' format
    tools: list[Json] = field(default_factory=list)  # as they are sent
    schemas: dict[str, Json] = field(default_factory=dict)  # by tool name, as calls are checked
    dropped_tools: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)  # for each image sent, the id of its call
    signed: list[str] = field(default_factory=list)  # ids of the replies that go back with provider fields
    follows_bare_thought: bool = False  # the model's last reply was reasoning and nothing else
    call_ids: set[str] = field(default_factory=set)  # as they are sent
    sent_bytes: int | None = None  # where the transport knows

    @property
    def dialect(self) -> object:
        return self.model, self.quirks, self.reasoning_field

    def offer(self, tools: Sequence[Json]) -> None:
        for tool in map(with_object_root, tools):
            name = tool["function"]["name"]
            if f"dropped:{name}" in self.quirks:
                self.dropped_tools.append(name)
                continue
            self.schemas[name] = tool["function"]["parameters"]
            self.tools.append(made_plain(tool) if f"plain:{name}" in self.quirks else tool)

    def tell(self, history: Sequence[BaseMessage], images: Images) -> None:
        results = {
            getattr(message, "tool_call_id", ""): _text(message) for message in history if message.type == "tool"
        }
        for message in history:
            if message.type == "ai":
                self._add_reply(message, results, images)
            elif message.type == "system" and all(earlier["role"] == "system" for earlier in self.messages):
                self._add({"role": "system", "content": _text(message)})
            elif message.type != "tool":
                self._add({"role": "user", "content": _text(message)})

    def estimated_tokens(self) -> int:
        tools = msgspec.json.encode(self.tools).decode() if self.may_call else ""
        return sum(map(estimate_tokens, [tools, *self._texts()])) + IMAGE_TOKENS * len(self.images)

    def is_far_above(self, tokens: int) -> bool:
        """Whether the prompt must be longer than this. Estimates can be thrice too high, but a word is never free."""
        if (self.sent_bytes or math.inf) <= (characters := tokens * 5 + 2000):
            return False
        texts = self._texts()
        return sum(map(len, texts)) > characters and sum(len(_WORD.findall(t)) for t in texts) > tokens * 1.1

    def output_limit(self, default: int | None = None) -> int | None:
        """Servers refuse a limit that does not fit in the window beside the prompt.

        An eighth is taken to be free: the estimate can be thrice too high, and a fuller history is summarised.
        """
        if not (wanted := self.max_output_tokens or default):
            return None
        return min(wanted, max(self.window // 8, self.window - int(self.estimated_tokens() * 1.15)))

    def _texts(self) -> list[str]:
        texts = [message["content"] for message in self.messages if isinstance(message["content"], str)]
        return texts + [call["function"]["arguments"] for each in self.messages for call in each.get("tool_calls", ())]

    def _add_reply(self, message: BaseMessage, results: dict[str, str], images: Images) -> None:
        text, tool_calls = _text(message), getattr(message, "tool_calls", [])
        reply: Reply | None = message.response_metadata.get("reply")
        is_empty = not text.strip() and not tool_calls
        self.follows_bare_thought = bool(is_empty and reply and reply.reasoning and reply.finish == "stop")
        if is_empty:
            return
        if all(earlier["role"] == "system" for earlier in self.messages):
            self._add({"role": "user", "content": "(The conversation begins.)"})
        if reply and (reply.model != self.model or f"refused:{reply.id}" in self.quirks):
            reply = None
        wire: Json = {"role": "assistant", "content": text}
        if "reasoning_required" in self.quirks:  # even of a turn that another model took
            wire["reasoning_content"] = " "
        if reply and reply.text == text:
            wire |= self._provider_fields(reply)
        if tool_calls:
            wire["tool_calls"] = self._calls(tool_calls, reply)
        if reply and (reply.native or any(call.native for call in reply.calls)):
            self.signed.append(reply.id)
        self._add(wire)
        ids = {call["id"]: sent["id"] for call, sent in zip(tool_calls, wire.get("tool_calls", ()), strict=True)}
        self._add_results(ids, results, images)

    def _provider_fields(self, reply: Reply) -> Json:
        fields = {name: value for name, value in reply.native.items() if value is not True}
        if reply.reasoning and self.reasoning_field != "none":
            names = reply.native.keys() - fields.keys() if self.reasoning_field == "same" else [self.reasoning_field]
            fields |= dict.fromkeys(names, reply.reasoning)
        return fields

    def _calls(self, tool_calls: list[Json], reply: Reply | None) -> list[Json]:
        own, calls = {call.id: call for call in reply.calls} if reply else {}, []
        for call in tool_calls:
            original = own.get(call["id"])
            # Some models were trained on their provider's ids, so those go back wherever they can.
            wire_id = original.provider_id if original else ""
            wire_id = call["id"] if not wire_id or wire_id in self.call_ids else wire_id
            self.call_ids.add(wire_id)
            function = {"name": call["name"], "arguments": msgspec.json.encode(call["args"]).decode()}
            calls.append(
                {**(original.native if original else {}), "id": wire_id, "type": "function", "function": function}
            )
        if "signature_required" in self.quirks:
            calls[0].setdefault("extra_content", NOT_SIGNED)
        return calls

    def _add_results(self, wire_ids: dict[str, str], results: dict[str, str], images: Images) -> None:
        """Chat Completions takes images only from the user, and nothing may come between the results."""
        blocks: list[Json] = []
        for call_id, wire_id in wire_ids.items():
            content = results.get(call_id, NO_RESULT)
            for image in images.get(call_id, ()):
                if isinstance(image, str):
                    content += f"\n{image}"
                else:
                    blocks += [*as_blocks(f"[From the tool call {wire_id}, not from the user]"), image]
                    self.images.append(call_id)
            self.messages.append({"role": "tool", "tool_call_id": wire_id, "content": content or "(empty)"})
        if blocks:
            self._add({"role": "user", "content": blocks})

    def _add(self, message: Json) -> None:
        role, before = message["role"], self.messages[-1]["role"] if self.messages else ""
        if role == before and (role != "user" or "alternating" in self.quirks):
            first, second = self.messages.pop()["content"], message["content"]
            message["content"] = f"{first}\n\n{second}" if isinstance(first, str) else first + as_blocks(second)
        elif (before, role) == ("tool", "user") and "no_user_after_tool" in self.quirks:
            self.messages.append({"role": "assistant", "content": "(I have the results.)"})
        self.messages.append(message)


class Continuity:
    """One agent's latest request. The next usually only adds to it, and so need not be made from the start."""

    def __init__(self) -> None:
        self._request: Request | None = None
        self._history: list[BaseMessage] = []

    def carry_over(self, request: Request, history: list[BaseMessage]) -> list[BaseMessage]:
        """Put into the request what it has in common with the last, and return what is left to tell it."""
        last, told = self._request, self._history
        self._request, self._history = request, history
        if not last or last.dialect != request.dialect or not last.messages:
            return history
        # Only the latest pictures are sent, so a new one can change an earlier message.
        news = history[len(told) :]
        if not news or history[: len(told)] != told or any("images" in m.additional_kwargs for m in news):
            return history
        request.messages, request.signed, request.images = last.messages.copy(), last.signed.copy(), last.images.copy()
        request.call_ids, request.follows_bare_thought = last.call_ids.copy(), last.follows_bare_thought
        return news


def as_blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _text(message: BaseMessage) -> str:
    return well_formed(message.content if isinstance(message.content, str) else str(message.text))
