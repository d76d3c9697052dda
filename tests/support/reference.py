"""LangChain's own server, `langgraph dev`, as a child process on loopback.

scripts/get_test_programs.py installs it. Its API is at `url`, with no /api.
It saves its threads every ten seconds, so a restart forgets the latest.
"""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

from tests.support.processes import Process, clean_environment

PYTHON = Path(sys.prefix, "reference", "bin", "python")
CONFIG = {
    "dependencies": ["."],
    "graphs": {name: f"{Path(__file__).with_name('reference_graph.py')}:{name}" for name in ("lead_agent", "shapes")},
    "webhooks": {"url": {"disable_loopback": False, "require_https": False}},
}
# Its usage reports need a licence or LangSmith key, and its traces a switch or an endpoint. None is passed on.
WITHHELD = ("LANGCHAIN_", "LANGGRAPH_", "LANGSMITH_", "OTEL_", "DD_", "LSD_", "PYTHONPATH")
OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "no_proxy": "127.0.0.1"}
IN_ITS_OWN_GROUP = "import os; os.setpgrp(); from langgraph_cli.cli import cli; cli()"
OPTIONS = ["--host=127.0.0.1", "--no-browser", "--no-reload", "--allow-blocking", "--n-jobs-per-worker=50"]


class Reference(Process):
    """Takes `Model.variables`."""

    def __init__(self, folder, **variables):
        assert PYTHON.exists(), "run scripts/get_test_programs.py first"
        (folder / "langgraph.json").write_text(json.dumps(CONFIG))
        kept = {name: value for name, value in clean_environment().items() if not name.startswith(WITHHELD)}
        super().__init__([PYTHON, "-c", IN_ITS_OWN_GROUP, "dev", *OPTIONS], folder, kept | OFFLINE | variables, "/ok")

    def kill(self):
        if self.process.returncode is None:  # once it is reaped, the number may be another's
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        super().kill()
