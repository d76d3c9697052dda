"""Anthropic's stream events."""

import json


def reply(*texts, calls=(), cut=False, ends=True):
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "content": []}
    events = [{"type": "message_start", "message": message | {"usage": {"input_tokens": 10, "output_tokens": 1}}}]
    thought = [{"type": "thinking_delta", "thinking": "Hmm."}, {"type": "signature_delta", "signature": "c2lnbmVk"}]
    blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thought)]
    if texts:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": text} for text in texts]))
    for number, (name, args) in enumerate(calls, 1):
        arguments = json.dumps(args)[: -3 if cut else None]
        pieces = [{"type": "input_json_delta", "partial_json": part} for part in (arguments[:9], arguments[9:])]
        blocks.append(({"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}, pieces))
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "max_tokens" if cut else "tool_use" if calls else "end_turn"}
    end = {"type": "message_delta", "delta": stop, "usage": {"input_tokens": 10, "output_tokens": 5}}
    return [*events, end, {"type": "message_stop"}] if ends else events
