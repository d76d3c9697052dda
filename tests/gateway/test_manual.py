"""The API manual's Python example runs."""

import re
import subprocess
import sys

from tests.support.processes import KEY, ROOT, clean_environment


def test_the_sdk_example_runs(server):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.DOTALL)[1]
    environment = clean_environment(KEY=KEY, URL=server.url)
    done = subprocess.run([sys.executable, "-c", example], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Plain answer.\n", "")
