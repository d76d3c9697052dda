"""The two LangChain integrations, through their real SDKs, against their own wire formats."""

import contextlib
import json

import pytest

from tests.support.canned import Canned
from tests.support.client import eventually, streamed_text
from tests.support.processes import Server


class Anthropic:
    variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")

    @staticmethod
    def reply(*texts, call=None, cut=False, ends=True):
        message = {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "content": []}
        events = [{"type": "message_start", "message": message | {"usage": {"input_tokens": 10, "output_tokens": 1}}}]
        thought = [{"type": "thinking_delta", "thinking": "Hmm."}, {"type": "signature_delta", "signature": "c2lnbmVk"}]
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thought)]
        if texts:
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": text} for text in texts]))
        if call:
            arguments = json.dumps(call[1])[: -3 if cut else None]
            pieces = [{"type": "input_json_delta", "partial_json": part} for part in (arguments[:9], arguments[9:])]
            blocks.append(({"type": "tool_use", "id": "toolu_1", "name": call[0], "input": {}}, pieces))
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "max_tokens" if cut else "tool_use" if call else "end_turn"}
        end = {"type": "message_delta", "delta": stop, "usage": {"input_tokens": 10, "output_tokens": 5}}
        return [*events, end, {"type": "message_stop"}] if ends else events


class Google:
    variables = ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL")

    @staticmethod
    def reply(*texts, call=None, cut=False, ends=True):
        parts = [{"text": "Hmm.", "thought": True}, *({"text": text} for text in texts)]
        if call:
            parts.append({"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": "c2lnbmVk"})
        events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        if ends:
            events[-1]["candidates"][0]["finishReason"] = "MAX_TOKENS" if cut else "STOP"
            events[-1]["usageMetadata"] = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return events


@pytest.fixture(scope="module", params=[Anthropic, Google])
def provider(request, tmp_path_factory):
    """A server whose only model setting is the provider's usual key."""
    key, url = request.param.variables
    with contextlib.closing(Canned()) as api:
        config = "[roles.brief]\ndescription = 'One turn'\nmax_turns = 1"
        server = Server(tmp_path_factory.mktemp("server"), config, **{key: "unused", url: api.url})
        with contextlib.closing(server):
            yield server, api, request.param.reply


@pytest.fixture
def setup(provider):
    server, api, reply = provider
    api.requests.clear()
    return server.thread(), api, reply


def test_a_task_is_delegated_and_signatures_go_back(setup):
    thread, api, reply = setup
    brief = {"description": "Count", "prompt": "Count to two."}
    api.responses[:] = [reply("On it.", call=("task", brief)), reply("One, ", "two."), reply("go", "go", " done")]
    received = thread.stream("Count.")

    assert streamed_text(received) == "On it.gogo done"
    (task,) = thread.tasks()
    assert (task["result"], task["usage"]["total_tokens"]) == ("One, two.", 15)
    last = json.dumps(api.requests[-1])
    assert "One, two." in last and "c2lnbmVk" in last and last.count("Count to two.") == 1

    api.responses[:] = [reply("Yes.")]
    thread.wait("Sure?")
    assert "gogo done" in json.dumps(api.requests[-1])


def test_a_cut_off_call_does_not_run(setup):
    thread, api, reply = setup
    cut = reply(call=("write_file", {"path": "a.md", "content": "first part"}), cut=True)
    api.responses[:] = [cut, reply("Sorry.")]
    assert thread.answer("Write.") == "Sorry."
    assert thread.file("a.md").status_code == 404
    assert "cut off" in json.dumps(api.requests[-1])


def test_transient_failures_are_retried_and_refusals_are_not(setup):
    thread, api, reply = setup
    api.responses[:] = [429, reply("Half", ends=False), reply("Whole."), 400]
    assert thread.answer("Hello.") == "Whole."
    assert "canned failure" in thread.wait("Again.")["__error__"]["message"]
    assert len(api.requests) == 4


def test_a_wrap_up_forbids_calls(setup):
    thread, api, reply = setup
    api.responses[:] = [reply(call=("ls", {"path": "."})), reply("So far.")]
    assert thread.answer("List.", assistant_id="brief") == "So far."
    last = api.requests[-1]
    assert last.get("tool_choice") == {"type": "none"} or last["toolConfig"]["functionCallingConfig"]["mode"] == "NONE"


def test_stop_closes_the_connection(setup):
    thread, api, reply = setup
    api.responses[:] = [[*reply("Half", ends=False), Canned.HANG]]
    thread.start("Hello.")
    eventually(lambda: api.requests)
    thread.post("/cancel")
    assert api.client_left.wait(10)
