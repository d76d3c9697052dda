"""Anthropic's stream, read as plain JSON. Its SDK and LangChain would build four objects for every token."""

import json
from collections.abc import AsyncIterator

from leadhand.events import Json, Usage
from leadhand.models.failures import refusal
from leadhand.models.reply import ReplyBuilder

FINISHES = {"max_tokens": "length", "model_context_window_exceeded": "context_exceeded"}
ERROR_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


async def read_events(lines: AsyncIterator[str], reply: ReplyBuilder) -> None:
    blocks: dict[int, Json] = {}  # they go back as they came, since a thought's signature covers its place
    counts: Json = {}
    async for line in lines:
        if not line.startswith("data:"):
            continue
        match json.loads(line[5:]):
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                _extend(blocks[index], index, delta, reply)
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = block | {name: "" for name in ("text", "thinking") if name in block}
                if block["type"] == "tool_use":  # a proxy may send the arguments whole
                    whole = json.dumps(block["input"]) if block.get("input") else ""
                    # For calls that are dispatched early, in case the reply breaks off.
                    reply.native = {"blocks": [each for each in blocks.values() if each["type"] != "tool_use"]}
                    reply.add_to_call(index, block["id"], block["name"], whole)
                else:
                    _extend(blocks[index], index, block | {"signature": ""}, reply)
            case {"type": "message_start", "message": message}:
                counts |= message.get("usage") or {}
            case {"type": "message_delta", "delta": delta} as event:
                counts |= {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                reply.finish = FINISHES.get(reason := delta.get("stop_reason") or "", reason)
            case {"type": "error", "error": error}:
                raise refusal(ERROR_STATUSES.get(error.get("type"), 500), str(error.get("message")), {})
    fresh, cached, written, output = (
        counts.get(f"{kind}_tokens") or 0 for kind in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    reply.usage, reply.cache_written = Usage(fresh + cached + written, output, cached), written
    reply.native = {"blocks": list(blocks.values())}


def _extend(block: Json, index: int, delta: Json, reply: ReplyBuilder) -> None:
    if text := delta.get("text"):
        block["text"] += text
        reply.add_text(text)
    elif thought := delta.get("thinking"):
        block["thinking"] += thought
        reply.add_reasoning(thought)
    elif signature := delta.get("signature"):
        block["signature"] = block.get("signature", "") + signature
    elif "partial_json" in delta and block["type"] == "tool_use":
        reply.add_to_call(index, "", "", delta["partial_json"])
