"""Makes sure that the browser tests have a Chromium: one on PATH, else Playwright's, else the system's package."""

import os
import shutil
import subprocess
import sys


def succeeds(*command: str) -> bool:
    return bool(shutil.which(command[0])) and subprocess.run(command, check=False).returncode == 0


def main() -> None:
    if shutil.which("chromium") or shutil.which("chromium-browser"):
        return
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    libraries = ["--with-deps"] if is_root and shutil.which("apt-get") else []
    if succeeds(sys.executable, "-m", "playwright", "install", "--only-shell", *libraries, "chromium"):
        return
    apt = ["apt-get"] if is_root else ["sudo", "apt-get"]
    if not (succeeds(*apt, "update", "-qq") and succeeds(*apt, "install", "-y", "-qq", "chromium")):
        sys.exit("The tests need Chromium. Install it so that `chromium` is on PATH.")


if __name__ == "__main__":
    main()
