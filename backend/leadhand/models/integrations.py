"""Anthropic and Google, through their LangChain integrations."""

import asyncio
import contextlib
import json
from typing import Any

import msgspec
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_messages
from langchain_core.messages.ai import add_ai_message_chunks

from leadhand.events import Json, Usage
from leadhand.models.anthropic_events import read_events
from leadhand.models.failures import Overflow, ProviderError, refusal
from leadhand.models.reply import ReplyBuilder
from leadhand.models.request import Request, as_blocks

# Their own retries and timers are off, since ChatModel has ours. Google counts attempts, not retries.
OPTIONS: dict[str, Json] = {
    "anthropic": {"max_retries": 0, "stream_chunk_timeout": None},
    "google_genai": {"max_retries": 1},
}
UNLISTED_OUTPUT_TOKENS = 32_000  # for a deployment's own name, where LangChain's 4,096 would go on thinking alone
GOOGLE_SIGNATURES = "__gemini_function_call_thought_signatures__"


class Integration:
    def __init__(self, provider: str, model: str, api_key: str) -> None:
        self.provider, self.model, self._api_key = provider, model, api_key
        self._loading: asyncio.Future[BaseChatModel] | None = None

    async def prepare(self, reply: ReplyBuilder) -> None:
        await self.chat_model()

    async def close(self) -> None:
        pass

    async def stream(self, request: Request, reply: ReplyBuilder) -> None:
        model = await self.chat_model()
        try:
            await (_stream_anthropic if self.provider == "anthropic" else _stream_google)(model, request, reply)
        except Exception as error:  # noqa: BLE001 - each SDK, and the HTTP library under it, has exceptions of its own
            failure = _translate(error)  # a server may quote the key that it refuses
            failure.args = (str(failure).replace(self._api_key, "[key]") if len(self._api_key) > 8 else str(failure),)
            raise failure from (None if failure is error else error)

    async def chat_model(self) -> BaseChatModel:
        def load() -> BaseChatModel:
            return init_chat_model(
                self.model, model_provider=self.provider, api_key=self._api_key, **OPTIONS[self.provider]
            )

        self._loading = self._loading or asyncio.ensure_future(asyncio.to_thread(load))  # importing takes a second
        return await asyncio.shield(self._loading)


async def _stream_anthropic(model: Any, request: Request, reply: ReplyBuilder) -> None:
    """LangChain makes the request and sends it, but has no public way to leave the response unparsed."""
    bound, messages = _for_anthropic(model, request)
    payload = model._get_request_payload(list(map(_message, messages)), stream=True, **bound.kwargs)
    async with contextlib.aclosing((await model._acreate(payload)).http_response) as response:
        await read_events(response.aiter_lines(), reply)


async def _stream_google(model: Any, request: Request, reply: ReplyBuilder) -> None:
    (bound, messages), chunks = _for_google(model, request), []
    async with contextlib.aclosing(bound.astream(list(map(_message, messages)))) as stream:
        async for chunk in stream:
            chunks.append(chunk)
            _absorb(chunk, reply)
    if chunks:
        _conclude(add_ai_message_chunks(*chunks), reply)


def _for_anthropic(model: Any, request: Request) -> tuple[Any, list[Json]]:
    profile = model.profile or {}
    if not profile.get("max_output_tokens") and "uncapped" not in request.quirks:
        request.max_output_tokens = request.max_output_tokens or UNLISTED_OUTPUT_TOKENS
    options: Json = {"max_tokens": request.output_limit(model.max_tokens)}
    # From Claude 5 on, models think by default and only hide it. Opus 4.7 and 4.8 would start to, at a price.
    thinks = "xhigh" in profile.get("reasoning_effort_levels", ()) and not model.model.startswith("claude-opus-4")
    if thinks and "no_thoughts" not in request.quirks:
        options["thinking"] = {"type": "adaptive", "display": "summarized"}
    if not request.tools:  # such as a summary, which no later request repeats
        return model.bind(**options), request.messages
    # Both providers refuse a history of calls to tools that the request does not define.
    bound = model.bind_tools(request.tools, tool_choice=None if request.may_call else {"type": "none"}, **options)
    return bound, request.messages if "no_cache_markers" in request.quirks else _with_cache_markers(request.messages)


def _with_cache_markers(messages: list[Json]) -> list[Json]:
    """Anthropic allows four, and looks for a hit only 20 blocks back from each, which one fan-out exceeds.

    They go on the system prompt, which sibling agents share; where the previous request ended;
    on the last tool result, in case what follows it changes; and at the end.
    """
    latest = {message["role"]: position for position, message in enumerate(messages)}
    marked = list(messages)
    for position in {0, latest.get("assistant", 1) - 1, latest.get("tool", 0), len(messages) - 1}:
        *blocks, last = as_blocks(messages[position]["content"])
        marked[position] = messages[position] | {"content": [*blocks, last | {"cache_control": {"type": "ephemeral"}}]}
    return marked


def _for_google(model: Any, request: Request) -> tuple[Any, list[Json]]:
    from google.genai import types  # loaded with the model

    thinks = (model.profile or {}).get("reasoning_output") and "no_thoughts" not in request.quirks
    options: Json = {"include_thoughts": True} if thinks else {}
    if limit := request.output_limit():
        options["max_output_tokens"] = limit
    # bind_tools would squeeze each schema into Gemini's older dialect, which has no references or free-form objects.
    declarations = [
        types.FunctionDeclaration(
            name=each["name"], description=each.get("description"), parameters_json_schema=each["parameters"]
        )
        for each in (tool["function"] for tool in request.tools)
    ]
    if declarations:
        options["tools"] = [types.Tool(function_declarations=declarations)]
        options["tool_choice"] = None if request.may_call else "none"
    return model.bind(**options), request.messages


def _message(wire: Json) -> BaseMessage:
    if wire["role"] != "assistant":
        return convert_to_messages([wire])[0]
    calls = [
        {"id": call["id"], "name": call["function"]["name"], "args": json.loads(call["function"]["arguments"])}
        for call in wire.get("tool_calls", [])
    ]
    ids = {call["id"] for call in calls}
    blocks = [block for block in wire.get("blocks", []) if block.get("type") != "tool_use" or block["id"] in ids]
    if "".join(block.get("text", "") for block in blocks) != wire["content"]:
        blocks = []
    # LangChain adds the placeholder only if a model's name shows its version, and wants it in standard base64.
    placeholders = {
        call["id"]: call["extra_content"]["google"]["thought_signature"].replace("_", "/")
        for call in wire.get("tool_calls", [])
        if "extra_content" in call
    }
    kwargs = ({GOOGLE_SIGNATURES: placeholders} if placeholders else {}) | wire.get("kwargs", {})
    return AIMessage(blocks or wire["content"], tool_calls=calls, additional_kwargs=kwargs)


def _absorb(chunk: AIMessageChunk, reply: ReplyBuilder) -> None:
    for block in [chunk.content] if isinstance(chunk.content, str) else chunk.content:
        if text := block if isinstance(block, str) else block.get("text"):
            reply.add_text(text)
        elif isinstance(block, dict) and (thought := block.get("thinking")):
            reply.add_reasoning(thought)
    for piece in chunk.tool_call_chunks:  # raw text: `tool_calls` holds a lenient parse that closes cut-off JSON
        reply.add_to_call(piece["index"], piece["id"] or "", piece["name"] or "", piece["args"] or "")
    if chunk.response_metadata.get("prompt_feedback", {}).get("block_reason"):
        reply.finish = "content_filter"
    elif finish := chunk.response_metadata.get("normalized_finish_reason"):
        reply.finish = "malformed_function_call" if finish == "error" else finish


def _conclude(whole: AIMessageChunk, reply: ReplyBuilder) -> None:
    if usage := whole.usage_metadata:
        details: Any = usage.get("input_token_details", {})
        reply.usage = Usage(usage["input_tokens"], usage["output_tokens"], details.get("cache_read") or 0)
    blocks = [block for block in whole.content if isinstance(block, dict)]
    reply.native = msgspec.to_builtins({"blocks": blocks, "kwargs": whole.additional_kwargs})


def _translate(error: Exception) -> ProviderError:
    if isinstance(error, ProviderError):
        return error
    if isinstance(error, ContextOverflowError):
        return Overflow(str(error))
    for cause in (error, error.__cause__):
        status = getattr(cause, "status_code", None) or getattr(cause, "code", None)
        if isinstance(status, int) and status >= 400:
            return refusal(status, str(cause), getattr(getattr(cause, "response", None), "headers", {}))
    return ProviderError(f"The call to the model failed: {error!r}", retryable=not isinstance(error, TypeError))
