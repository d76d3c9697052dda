"""A reply as it streams in from any provider, and the one place where it is normalised."""

import codecs
import time
from typing import Protocol

from langchain_core.messages import AIMessage, BaseMessage

from leadhand.events import Call, Finish, Json, Reply, Usage, new_id
from leadhand.models.calls import RawCall, call_id_at, check
from leadhand.models.request import Request
from leadhand.text import estimate_tokens, well_formed

FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "context_exceeded": "length",
    "content_filter": "filtered",
    "refusal": "filtered",
    "malformed_function_call": "malformed",
}


class Listener(Protocol):
    def write(self, reply_id: str, text: str = "", reasoning: str = "") -> None: ...

    def announce(self, reply_id: str, notice: str, progress: float | None = None) -> None: ...


class Unheard:
    """The listener of a call that nobody watches."""

    def write(self, reply_id: str, text: str = "", reasoning: str = "") -> None:
        pass

    def announce(self, reply_id: str, notice: str, progress: float | None = None) -> None:
        pass


class ReplyBuilder:
    def __init__(self, listener: Listener) -> None:
        self.id = new_id()
        self.listener = listener
        self.finish = ""
        self.usage: Usage | None = None
        self.native: Json = {}
        self.last_data_at: float | None = None
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[RawCall] = []
        self._call_at: dict[object, RawCall] = {}
        self._pairs = codecs.getincrementaldecoder("utf-16-le")("replace")

    def add_text(self, piece: str) -> None:
        if not piece.isascii():  # an emoji's two halves may come in two chunks
            piece = self._pairs.decode(piece.encode("utf-16-le", "surrogatepass"))
        self._text.append(piece)
        self.listener.write(self.id, piece)
        self.last_data_at = time.monotonic()

    def add_reasoning(self, piece: str) -> None:
        self._reasoning.append(piece := well_formed(piece))
        self.listener.write(self.id, reasoning=piece)
        self.last_data_at = time.monotonic()

    def add_to_call(self, index: object, provider_id: str, name: str, arguments: str) -> RawCall:
        call = self._call_at.get(index)
        # Some servers give every call the same index, so a new name or a newly named id starts a new one.
        if call is None or (name and call.name and (name != call.name or provider_id not in ("", call.provider_id))):
            call = self._call_at[index] = RawCall()
            self._calls.append(call)
        call.provider_id = call.provider_id or well_formed(provider_id)
        call.name = call.name or well_formed(name)
        call.arguments.append(arguments)
        self.last_data_at = time.monotonic()
        return call

    def build(self, request: Request) -> Reply:
        finish = FINISHES.get(self.finish.lower(), "stop")
        text, reasoning = "".join(self._text), "".join(self._reasoning)
        calls = self._checked_calls(request, cut_off=finish != "stop") if request.may_call else []
        written = text + reasoning + "".join(piece for call in self._calls for piece in call.arguments)
        usage = self.usage or Usage(request.estimated_tokens(), estimate_tokens(written), estimated=True)
        return Reply(self.id, text, reasoning, calls, finish, usage, request.model, self.native)

    def _checked_calls(self, request: Request, cut_off: bool) -> list[Call]:
        schemas = {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in request.tools}
        parsed = [each for raw in self._calls for each in raw.split()]
        calls = []
        for position, (raw, args) in enumerate(parsed):
            # Even arguments that parse may have been closed by the server, so the last call of a cut reply never runs.
            is_cut = cut_off and (args is None or position == len(parsed) - 1)
            calls.append(check(call_id_at(self.id, position), raw, args, schemas, is_cut))
        return calls


def as_message(reply: Reply) -> AIMessage:
    calls = [{"id": call.id, "name": call.name, "args": call.args} for call in reply.calls]
    return AIMessage(reply.text, id=reply.id, tool_calls=calls, response_metadata={"reply": reply})


def reply_in(message: BaseMessage) -> Reply:
    """The reply behind a message, or one made from it if other middleware wrote the message."""
    if isinstance(reply := message.response_metadata.get("reply"), Reply):
        return reply
    calls = [Call(call["id"], call["name"], call["args"]) for call in getattr(message, "tool_calls", [])]
    return Reply(message.id or new_id(), str(message.text), calls=calls)
