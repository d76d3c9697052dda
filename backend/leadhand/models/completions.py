"""The Chat Completions wire, read straight off the socket.

The stock classes drop reasoning text, run tools on truncated arguments and build objects for every token.
"""

import asyncio
import contextlib
import json
import urllib.request
from functools import cached_property
from typing import Any

import aiohttp
import msgspec
import yarl

from leadhand.events import Json, Usage
from leadhand.models.failures import ProviderError, refusal
from leadhand.models.reply import ReplyBuilder
from leadhand.models.request import Request

CONNECT_SECONDS = 20
BODY_END_SECONDS = 0.2
_STANDARD_CALL_FIELDS = {"index", "id", "type", "function"}


class Completions:
    def __init__(self, model: str, base_url: str, api_key: str, options: Json | None = None) -> None:
        self.model, self.base_url, self.api_key, self.options = model, base_url, api_key, options or {}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # aiohttp's own trust_env looks the proxy up, in a thread, for every request.
        url = yarl.URL(self.base_url)
        is_direct = url.host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(url.host or "")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            proxy=None if is_direct else urllib.request.getproxies().get(url.scheme),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def prepare(self, reply: ReplyBuilder) -> None:
        pass

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def stream(self, request: Request, reply: ReplyBuilder) -> None:
        body = {"model": self.model, "messages": request.messages, "stream": True}
        body |= {"stream_options": {"include_usage": True}, **self.options}
        if request.tools and request.may_call:  # Ollama and others ignore tool_choice, so the tools are left out
            body["tools"] = request.tools
        if request.response_format:
            body["response_format"] = request.response_format
        headers = {"content-type": "application/json"}
        if self.api_key:
            headers["authorization"] = f"Bearer {self.api_key}"
        url = yarl.URL(self.base_url) / "chat/completions"
        try:
            async with self._session.post(url, data=msgspec.json.encode(body), headers=headers) as response:
                await self._read(response, reply)
        except aiohttp.ClientError as error:
            if not reply.finish:
                message = f"The connection to the model's server at {url.origin()} failed: {error}"
                raise ProviderError(message, retryable=not isinstance(error, aiohttp.ClientSSLError)) from error
        except (ValueError, AttributeError, TypeError) as error:
            raise ProviderError(f"The model's server sent a malformed reply: {error}", retryable=True) from error

    async def _read(self, response: aiohttp.ClientResponse, reply: ReplyBuilder) -> None:
        if not response.ok:
            raise refusal(response.status, self._detail(await response.text(errors="replace")), response.headers)
        if response.content_type == "text/html":
            raise ProviderError(f"{response.url.origin()} sent a web page. Its base URL usually ends in /v1.")
        if response.content_type == "application/json":  # a server that does not stream
            self._absorb(json.loads(await response.read()), reply)
            return
        unfinished = b""
        async for data in response.content.iter_any():
            *lines, unfinished = (unfinished + data).split(b"\n")
            if any(self._is_done_after(line, reply) for line in lines):
                # Reading the body's end frees the connection for reuse, but some servers never send it.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(BODY_END_SECONDS):
                        await response.content.read()
                return
        self._is_done_after(unfinished, reply)

    def _is_done_after(self, line: bytes, reply: ReplyBuilder) -> bool:
        if not line.startswith(b"data:") or not (payload := line[5:].strip()):
            return False
        if payload != b"[DONE]":
            self._absorb(json.loads(payload.decode(errors="replace")), reply)
        return payload == b"[DONE]"

    def _absorb(self, chunk: Json, reply: ReplyBuilder) -> None:
        if error := chunk.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            raise refusal(code if isinstance(code, int) else 500, self._detail(json.dumps(chunk)), {})
        if usage := chunk.get("usage"):  # some servers repeat a running total, so the last one counts
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
            reply.usage = Usage(*(int(count or 0) for count in counts)) if any(counts) else None  # type: ignore[arg-type]
        for choice in chunk.get("choices") or ():
            if delta := choice.get("delta") or choice.get("message"):
                _absorb_delta(delta, reply)
            reply.finish = choice.get("finish_reason") or reply.finish

    def _detail(self, body: str) -> str:
        try:
            error = json.loads(body)["error"]
            body = error["message"] + (f" ({code})" if isinstance(code := error.get("code"), str) else "")
        except (ValueError, LookupError, TypeError):
            body = " ".join(body.split())
        return body.replace(self.api_key, "[key]") if len(self.api_key) > 8 else body


def _absorb_delta(delta: Json, reply: ReplyBuilder) -> None:
    if content := delta.get("content") or delta.get("refusal"):
        reply.add_text(content if isinstance(content, str) else "".join(block.get("text", "") for block in content))
    if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
        reply.native["reasoning_content" if delta.get("reasoning_content") else "reasoning"] = True
        reply.add_reasoning(reasoning)
    for piece in delta.get("tool_calls") or ():
        function = piece.get("function") or {}
        arguments: Any = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = reply.add_to_call(piece.get("index"), str(piece.get("id") or ""), function.get("name") or "", arguments)
        for name in piece.keys() - _STANDARD_CALL_FIELDS:  # such as Gemini's thought signature
            if piece[name] is not None:
                call.native[name] = piece[name]
