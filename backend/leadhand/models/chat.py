"""The LangChain chat model that every agent uses. It owns retries and timeouts; a transport owns the wire."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

import msgspec
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from leadhand.events import Json, Reply, Usage
from leadhand.models.failures import ProviderError, RolesMustAlternate
from leadhand.models.reply import Listener, ReplyBuilder, Unheard, as_message
from leadhand.models.request import Request, build_request

BROKEN_OFF = ("error", "other", "abort", "insufficient_system_resource", "network_error")
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Stream the text of the model calls made in this block. Others, such as summaries, stay unseen."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@runtime_checkable
class Transport(Protocol):
    async def prepare(self, reply: ReplyBuilder) -> None:
        """Slow set-up that no timeout applies to, such as a download."""

    async def stream(self, request: Request, reply: ReplyBuilder) -> None:
        """Feed one response into `reply`, or raise `ProviderError`. Cancelling closes the connection."""

    async def close(self) -> None: ...


class ChatModel(BaseChatModel):
    """Belongs to the event loop that first uses it."""

    model: str
    transport: Transport
    context_tokens: int
    compact: bool = False
    needs_alternation: bool = False  # learnt from the server's first refusal
    retries: int
    first_token_timeout: float
    idle_timeout: float
    price: Callable[[Usage], float | None] = lambda _: None

    @property
    def _llm_type(self) -> str:
        return "leadhand"

    @property
    def _serialized(self) -> dict[str, Any]:
        return {"name": self.model}  # for tracers; the default holds the repr of every field

    def bind_tools(
        self, tools: Sequence[Json | type | Callable[..., Any] | BaseTool], **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[_schema(tool) for tool in tools], **kwargs)

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError("Leadhand's models are asynchronous: use ainvoke.")

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        request = build_request(self.model, messages, kwargs.get("tools", []), kwargs.get("tool_choice") != "none")
        request.response_format = kwargs.get("response_format")
        listener = _listener.get() or Unheard()
        if self.needs_alternation:
            request.alternate_roles()
        try:
            reply = await self._reply_with_retries(request, listener)
        except RolesMustAlternate:
            self.needs_alternation = True
            request.alternate_roles()
            reply = await self._reply_with_retries(request, listener)
        if (cost := self.price(reply.usage)) is not None:
            reply = msgspec.structs.replace(reply, usage=msgspec.structs.replace(reply.usage, cost=cost))
        return ChatResult(generations=[ChatGeneration(message=as_message(reply))])

    async def _reply_with_retries(self, request: Request, listener: Listener) -> Reply:
        builder = ReplyBuilder(listener)
        for failures in itertools.count(1):
            try:
                await self.transport.prepare(builder)
                await self._stream_in_time(request, builder)
                break
            except ProviderError as error:
                if not error.is_retryable or failures > self.retries:
                    raise
                wait = error.wait_before_retry(failures)
                builder = ReplyBuilder(listener)  # its new id replaces the partial text wherever that was shown
                listener.announce(builder.id, f"Retry {failures} of {self.retries} in {wait:.0f} s. {error}")
                await asyncio.sleep(wait)
        return builder.build(request)

    async def _stream_in_time(self, request: Request, reply: ReplyBuilder) -> None:
        """Only real data counts as life. The watchdog wakes once per timeout, not once per token."""
        began, loop = time.monotonic(), asyncio.get_running_loop()
        watchdog: asyncio.TimerHandle

        def patience() -> float:
            return self.first_token_timeout if reply.last_data_at is None else self.idle_timeout

        def watch() -> None:
            nonlocal watchdog
            left = (reply.last_data_at or began) + patience() - time.monotonic()
            if left > 0:
                watchdog = loop.call_later(min(left, self.idle_timeout), watch)
            else:
                limit.reschedule(0)

        watchdog = loop.call_later(min(self.first_token_timeout, self.idle_timeout), watch)
        try:
            async with asyncio.timeout(None) as limit:
                await self.transport.stream(request, reply)
        except TimeoutError:
            if not reply.finish:
                raise ProviderError(f"The model sent nothing for {patience():g} seconds.", retryable=True) from None
        finally:
            watchdog.cancel()
        if not reply.finish or reply.finish in BROKEN_OFF:
            raise ProviderError("The model's reply broke off before it was finished.", retryable=True)


def _schema(tool: Any) -> Json:
    """Our own tools carry their schema ready made, since converting takes milliseconds."""
    return getattr(tool, "chat_schema", None) or convert_to_openai_tool(tool)
