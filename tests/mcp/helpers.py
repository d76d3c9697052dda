import json
import subprocess
import sys

from leadhand.settings import McpServer
from tests.support.awaiting import awaited
from tests.support.processes import ROOT, Process

SCRIPT = str(ROOT / "tests/support/mcp_server.py")


class HttpServer(Process):
    def __init__(self, folder, *options):
        super().__init__([sys.executable, SCRIPT, *options], folder, None, "/")


def stdio(*options, **settings):
    return McpServer(command=sys.executable, args=[SCRIPT, *options], **settings)


def shell(script, **settings):
    return McpServer(command="sh", args=["-c", script], **settings)


def call(servers, alias, /, **args):
    return awaited(servers.call(alias, args))


def names(servers):
    return [tool.name for tool in awaited(servers.tools())]


def errors(servers):
    return {status.server: status.error for status in awaited(servers.statuses())}


def naps(servers):
    return json.loads(call(servers, "s__nap_counts").text)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")
