"""A conversation's home, temporary folder and Python environment, and the variables that its commands get.

They lie beside the workspace, so that installed packages never count as an agent's work or end up in a listing.
"""

import os
import shlex
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import uv

from leadhand.sandbox.isolation import CERTIFICATES, PYTHON

VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
ENVIRONMENT = f"{VERSION}-{zlib.crc32(bytes(PYTHON)):08x}"  # another Python gets another environment
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# uv installs many times faster than pip, and locks the environment against an agent that installs at the same time.
PIP_MODULE = """import os, sys
needless = "-y --yes --user --break-system-packages --no-input --no-warn-script-location --prefer-binary".split()
asked, words = [], iter(sys.argv[1:])
for word in words:
    if word.partition("=")[0] in ("--root-user-action", "--progress-bar", "--timeout", "--default-timeout"):
        "=" in word or next(words, "")
    elif word not in needless:
        asked.append(word)
os.execvp("uv", ["uv", *([] if asked[:1] in (["-V"], ["--version"]) else ["--no-config", "pip"]), *asked])
"""


def prepare(aside: Path) -> None:
    """Commands can change what is in these folders, but not the folders, so nothing here follows a link of theirs."""
    for name in ("home", "tmp"):
        (aside / name).mkdir(parents=True, exist_ok=True)
    if (aside / ENVIRONMENT).exists():
        return
    made = Path(tempfile.mkdtemp(dir=aside))
    (packages := made / "lib" / VERSION / "site-packages").mkdir(parents=True)
    (packages / "pip.py").write_text(PIP_MODULE)
    (made / "pyvenv.cfg").write_text(f"home = {PYTHON.parent}\ninclude-system-site-packages = false\n")
    (made / "gitconfig").write_text("[user]\nname = Leadhand agent\nemail = agent@leadhand.invalid\n")
    (made / "lib64").symlink_to("lib")
    (programs := made / "bin").mkdir()
    for name in ("python", "python3", VERSION):
        (programs / name).symlink_to(PYTHON)
    pip = 'python -m pip "$@"'
    for name, line in {"pip": pip, "pip3": pip, "uv": f'{shlex.quote(uv.find_uv_bin())} "$@"'}.items():
        (programs / name).write_text(f"#!/bin/sh\nexec {line}\n")
        (programs / name).chmod(0o755)
    try:
        made.rename(aside / ENVIRONMENT)
    except OSError:  # a parallel command was first
        shutil.rmtree(made)


def variables(home: str, tmp: str, python: str, view: Iterable[Path], passed: Iterable[str]) -> dict[str, str]:
    """Built from nothing: of the server's own variables, only those named get through."""
    visible = [
        folder
        for folder in os.environ.get("PATH", "").split(os.pathsep)
        if any(Path(folder).is_relative_to(path) for path in view)
    ]
    return {
        "PATH": ":".join(dict.fromkeys([f"{python}/bin", f"{home}/.local/bin", *visible, *SYSTEM_PATH.split(":")])),
        "HOME": home,
        "TMPDIR": tmp,
        "VIRTUAL_ENV": python,
        "UV_CACHE_DIR": f"{python}/.cache",  # on the environment's own mount, so that files are linked and not copied
        "UV_NO_PROGRESS": "1",
        "GIT_CONFIG_SYSTEM": f"{python}/gitconfig",  # git gives up on one that it may not read, or with no author
        "TAR_OPTIONS": "--no-same-owner",  # as root it would try, and fail
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "NO_COLOR": "1",
        "MPLBACKEND": "agg",
        "PYTHONUNBUFFERED": "1",  # what a stopped command had printed is not lost
        "NODE_USE_ENV_PROXY": "1",
        **{name: os.environ[name] for name in (*CERTIFICATES, "TZ", *passed) if name in os.environ},
    }
