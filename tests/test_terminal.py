import os
import pty
import signal
import subprocess

import pytest

from tests.support.plays import ECHO, call, calls
from tests.support.processes import LEADHAND, clean_environment


@pytest.mark.parametrize(
    ("typed", "code", "printed"),
    [(b"\nBlue\n", 0, "The user answered: Blue\n"), (b"\x04", 3, ""), (signal.SIGINT, 130, "")],
)
def test_a_question_is_answered_left_open_or_interrupted(model, tmp_path, typed, code, printed):
    model.plays(lead=[calls(call("ask_user", question="Colour?")), ECHO])
    keyboard, terminal = pty.openpty()
    command = [LEADHAND, "run", "[[play:lead]]", "--data-dir", "data"]
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment(**model.variables), text=True, **pipes) as run:
        next(line for line in run.stderr if line.startswith("Colour?"))
        run.send_signal(typed) if typed == signal.SIGINT else os.write(keyboard, typed)
        output, errors = run.communicate(timeout=20)
    os.close(keyboard)
    os.close(terminal)
    assert (run.returncode, output) == (code, printed)
    assert "Traceback" not in errors
