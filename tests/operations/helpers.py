import json
import logging
import threading

from langchain.agents.middleware import AgentMiddleware
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import eventually

ASK = {"name": "ask_user", "args": {"question": "Sure?"}}


class Careless(AgentMiddleware):
    """Puts a call's `content` into the log in each way that a library might."""

    async def awrap_tool_call(self, request, handler):
        text, library = request.tool_call["args"]["content"], logging.getLogger("library")
        library.setLevel(logging.DEBUG)
        library.debug("chatter")
        library.warning("sent %s", text)
        library.warning("badly formatted: %d", text)
        threading.Thread(target=int, args=[text[:150]]).start()
        raise ValueError(text)


def records(server, **wanted):
    lines = [json.loads(line) for line in server.output.rpartition("\n")[0].splitlines() if line.startswith("{")]
    return [line for line in lines if wanted.items() <= line.items()]


def await_records(server, count=1, **wanted):
    eventually(lambda: len(records(server, **wanted)) >= count)
    return records(server, **wanted)


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def scrape(server):
    """A function that adds up the samples with a name and labels."""
    found = samples(server)
    return lambda name, **labels: sum(
        each.value for each in found if each.name == f"leadhand_{name}" and labels.items() <= each.labels.items()
    )
