"""Request bodies. A field that would change a run's meaning, and that we do not support, is refused by name."""

from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from leadhand.errors import InvalidInput
from leadhand.events import Json, RunOptions, Said
from leadhand.runs.service import Strategy

StreamMode = Literal["values", "updates", "messages-tuple", "custom"]
StreamModes = Annotated[list[StreamMode], BeforeValidator(lambda mode: [mode] if isinstance(mode, str) else mode)]
UNSUPPORTED = ("webhook", "checkpoint", "checkpoint_id", "interrupt_before", "interrupt_after", "after_seconds")


class Body(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _storable(cls, body: Any) -> Any:
        try:
            msgspec.json.encode(body)
        except (UnicodeEncodeError, RecursionError):
            raise ValueError("it holds half of a surrogate pair, or is nested too deeply") from None
        return {name: value for name, value in body.items() if value is not None} if isinstance(body, dict) else body


class NewThread(Body):
    thread_id: UUID | None = None
    metadata: Json = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadSearch(Body):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=10, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


class Message(BaseModel):
    role: Literal["user", "human", "system", "assistant", "ai", "tool"]
    content: str
    id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _any_usual_form(cls, message: Any) -> Any:
        match message:
            case str():
                return {"role": "user", "content": message}
            case [role, content]:
                message = {"role": role, "content": content}
        if not isinstance(message, dict):
            return message
        content = message.get("content")
        if isinstance(content, list):
            texts = [block.get("text") if isinstance(block, dict) else block for block in content]
            if not all(isinstance(text, str) for text in texts):
                raise ValueError("only text content is supported. Send files to the thread's uploads route")
            content = "\n".join(map(str, texts))
        return {"role": message.get("role") or message.get("type"), "content": content, "id": message.get("id")}

    def said(self) -> Said:
        if self.role == "tool":
            raise InvalidInput("input.messages: a tool message that is not from this thread is not supported.")
        return Said("assistant" if self.role in ("assistant", "ai") else "user", self.content)


class Input(BaseModel):
    messages: Annotated[
        list[Message], Field(min_length=1), BeforeValidator(lambda given: given if isinstance(given, list) else [given])
    ]


class Command(BaseModel):
    model_config = ConfigDict(extra="allow")

    resume: Any


class Config(BaseModel):
    model_config = ConfigDict(extra="allow")

    configurable: Json = {}
    context: Json = {}


class NewRun(Body):
    model_config = ConfigDict(extra="allow")

    assistant_id: str = "lead_agent"
    input: Input | None = None
    command: Command | None = None
    context: Json = {}
    config: Config = Config()
    metadata: Json = {}
    multitask_strategy: Strategy = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    stream_mode: StreamModes = ["values"]
    stream_subgraphs: bool = False
    on_disconnect: Literal["continue", "cancel"] = "continue"

    @model_validator(mode="after")
    def _is_supported(self) -> "NewRun":
        extra = (self.config.model_extra or {}) | (self.model_extra or {})
        unsupported = [name for name in UNSUPPORTED if extra.get(name)]
        unsupported += [f"command.{name}" for name, value in self.command or () if value and name != "resume"]
        if unsupported:
            raise ValueError(f"{unsupported[0]} is not supported")
        if misplaced := extra.keys() & RunOptions.__struct_fields__:
            raise ValueError(f"{misplaced.pop()} belongs in context")
        if (self.input is None) == (self.command is None):
            raise ValueError("give either input.messages or command.resume")
        if self.input and self.input.messages[-1].role in ("assistant", "ai", "tool"):
            raise ValueError("input.messages must end with a message from the user")
        return self

    @property
    def options(self) -> Json:
        return self.config.configurable | self.config.context | self.context


class TaskMessage(Body):
    text: str
    interrupt: bool = False
