"""Chat Completions streams that end in unusual ways."""

import contextlib
import json

import pytest

from tests.support.canned import Canned
from tests.support.processes import Server


def chunk(text, finish=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with contextlib.closing(Canned()) as api:
        variables = {"LEADHAND_MODEL": "openai:canned", "OPENAI_BASE_URL": api.url, "OPENAI_API_KEY": "a-long-secret"}
        with contextlib.closing(Server(tmp_path_factory.mktemp("server"), **variables)) as server:
            yield server, api


@pytest.mark.parametrize(
    "responses",
    [
        [[chunk("Whole.", "stop"), b"data: [DONE]\n\n", Canned.HANG]],
        [[b"data:" + json.dumps(chunk("Whole.", "stop")).encode()]],
        [[b": comment\r\n\r\ndata: %s\r\n\r\n" % json.dumps(chunk("Whole.", "stop")).encode()]],
        [[chunk("Half"), {"error": {"message": "overloaded"}}], [chunk("Whole.", "stop")]],
        [[chunk("Half", "error")], [chunk("Whole.", "stop")]],
        [[chunk("Half"), b"data: {broken\n\n"], [chunk("Whole.", "stop")]],
    ],
)
def test_only_a_whole_reply_is_kept(pair, responses):
    server, api = pair
    api.responses[:] = responses
    values = server.thread().wait()
    assert [message["content"] for message in values["messages"][1:]] == ["Whole."]
    assert values["usage"]["estimated"] and values["usage"]["input_tokens"] > 0


def test_an_overflow_inside_the_stream_is_not_retried_and_no_error_holds_the_key(pair):
    server, api = pair
    api.responses[:] = [[{"error": {"message": "Too long for a-long-secret", "code": "context_length_exceeded"}}]]
    assert "Too long for [key]" in server.thread().wait()["__error__"]["message"]
