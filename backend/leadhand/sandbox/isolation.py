"""What a command may see of this machine, and the two ways of holding it to that."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import uv

from leadhand.settings import Settings
from leadhand.workspace.paths import WORKSPACE

PYTHON = Path(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))
INSIDE = Path(__file__).resolve().with_name("inside")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /var/cache/fontconfig /sys/devices/system/cpu"
# The rest of /etc may hold passwords and keys.
ETC = """alternatives ca-certificates crypto-policies debian_version fonts group hosts ImageMagick-* java-* ld.so.*
    libreoffice localtime magic matplotlibrc mime.types nsswitch.conf os-release papersize passwd perl pki/ca-trust
    pki/tls/cert.pem pki/tls/certs protocols python3* R resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf
    terminfo texmf timezone"""
NOT_SYSTEM = "/usr/src /usr/local/etc /usr/local/src /usr/local/var /usr/local/pgsql/data"
# Not the folders of processes, whose command lines would tell of other conversations.
PROC = "cpuinfo filesystems loadavg meminfo stat uptime version"
DEVICES = "null zero full random urandom shm"


@dataclass(frozen=True)
class View:
    """The read-only part of a command's world."""

    paths: list[Path]
    links: dict[Path, str]


def system_view(settings: Settings) -> View:
    wanted = [
        *map(Path, SYSTEM.split()),
        *(path for pattern in ETC.split() for path in Path("/etc").glob(pattern)),
        *(Path(sys.base_prefix, part).absolute() for part in ("bin", "lib", "lib64", "include", "ssl")),
        *(Path(os.environ[name]).absolute() for name in CERTIFICATES if os.environ.get(name)),
        *(PYTHON, INSIDE, Path(uv.find_uv_bin())),
        *settings.shell_folders,
    ]
    private = [*map(Path, NOT_SYSTEM.split()), Path.home(), settings.data_dir, *settings.files]
    hidden = [path.resolve() for path in private if os.path.exists(path)]
    wanted = [path for path in wanted if os.path.exists(path)]
    parts = {part for path in wanted for part in _around(path.resolve(), hidden)}
    links = {path for path in {*wanted, *parts} if path != path.resolve()}
    paths = parts - links
    placed = paths | links
    outermost = sorted(part for part in placed if placed.isdisjoint(part.parents))
    return View([p for p in outermost if p in paths], {p: str(p.resolve()) for p in outermost if p in links})


def _around(folder: Path, hidden: Iterable[Path]) -> Iterator[Path]:
    """The folder, or if something hidden lies in it, everything else in it."""
    if folder.is_symlink() or not (within := [path for path in hidden if folder in path.parents]):
        yield folder
    else:
        yield from (part for child in folder.iterdir() if child not in within for part in _around(child, within))


def bubblewrap_arguments(view: View, writable: dict[Path, str], host_network: bool) -> list[str]:
    """`writable` maps each folder to its place inside. The launcher is process 1, so all ends when it does."""
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--as-pid-1", "--die-with-parent"]
    arguments += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", *(["--share-net"] if host_network else [])]
    for folder, place in writable.items():
        arguments += ["--bind", str(folder), place]
        if place == "/tmp":  # multiprocessing needs it, and in memory it would escape the limit
            arguments += ["--bind", str(folder), "/dev/shm"]
    for path in view.paths:
        arguments += ["--ro-bind-try", str(path), str(path)]
    for link, target in view.links.items():
        arguments += ["--symlink", target, str(link)]
    return [*arguments, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE]


def landlock_access(view: View, writable: Iterable[Path]) -> dict[str, str]:
    access = dict.fromkeys([*map(str, view.paths), *(f"/proc/{name}" for name in PROC.split())], "read")
    access |= {f"/dev/{name}": "use" for name in DEVICES.split()} | dict.fromkeys(map(str, writable), "write")
    return {path: kind for path, kind in access.items() if os.path.exists(path)}
