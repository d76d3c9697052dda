import contextlib

import pytest

from leadhand.mcp.servers import McpServers
from tests.mcp.helpers import HttpServer
from tests.support.awaiting import awaited


@pytest.fixture
def connect(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(wait=True, **settings):
            servers = stack.enter_context(contextlib.closing(McpServers(settings, tmp_path)))
            if wait:
                awaited(servers.statuses())
            return servers

        yield start


@pytest.fixture
def serve_http(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(contextlib.closing(HttpServer(tmp_path, *options)))
