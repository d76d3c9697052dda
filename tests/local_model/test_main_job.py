"""The real default model, through the real server. The first run downloads it."""

import contextlib
import re

import pytest

from tests.support.processes import ROOT, Server

SECONDS = 3600
FACTS = {
    "bakery-report.txt": [r"84,000", r"oven"],
    "outage-review.txt": [r"47.minute", r"certificate"],
    "river-survey.txt": [r"otter", r"nitrate"],
}

pytestmark = [pytest.mark.model, pytest.mark.timeout(SECONDS)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"))) as server:
        assert "local:" in server.output
        server.http.timeout = SECONDS
        yield server


def numbers_in(text):
    return set(re.findall(r"\d[\d,]+\d", text))


def test_three_files_are_summarised_by_three_subagents(thread):
    files = {name: (ROOT / "examples" / name).read_text() for name in FACTS}
    thread.upload(*files.items())
    answer = thread.answer("Summarise each of these files.")

    tasks = {task["description"]: task for task in thread.tasks()}
    assert thread.statuses() == ["completed"] * 3 and tasks.keys() == FACTS.keys()
    for name, facts in FACTS.items():
        for fact in facts:
            assert re.search(fact, tasks[name]["result"], re.IGNORECASE), tasks[name]["result"]
            assert re.search(fact, answer, re.IGNORECASE), answer
    assert numbers_in(answer) <= numbers_in(" ".join(files.values()))


def test_a_plain_question_is_answered_without_subagents(thread):
    assert "Canberra" in thread.answer("What is the capital of Australia?")
    assert thread.tasks() == []
