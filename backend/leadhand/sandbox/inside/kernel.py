"""Linux's own means of confinement: Landlock for files and ports, and seccomp for what Landlock does not cover."""

import ctypes
import errno
import os
import socket
import stat
import struct

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 22, 36, 38

# Landlock's versions, by what they first restrict
TRUNCATION, TCP, DEVICE_CONTROL, SIGNALS, UNIX_SOCKETS = 3, 4, 5, 6, 9
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_FILE, MAKE_FILE, TRUNCATE = (1 << n for n in (0, 1, 2, 3, 5, 8, 14))
RIGHTS = {
    "read": EXECUTE | READ_FILE | READ_DIR,
    "write": -1,
    "use": READ_FILE | WRITE_FILE | TRUNCATE | MAKE_FILE | REMOVE_FILE,  # but not list
}
BIND_TCP, CONNECT_TCP = 1, 2

MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # a column of the numbers below, and seccomp's id
SOCKET, SOCKETPAIR, LISTEN = (41, 198), (53, 199), (50, 201)
SENDS = {(44, 206): 3, (46, 211): 2, (307, 269): 3}  # sendto, sendmsg and sendmmsg, and the place of their flags
KEYRINGS = [(248, 217), (249, 218), (250, 219)]
IO_URING = [(425, 425)]  # it can make sockets without a system call
SYSTEM_V_IPC = [(29, 194), (30, 196), (31, 195), (64, 190), (65, 193), (66, 191), (220, 192)]
SYSTEM_V_IPC += [(68, 186), (69, 189), (70, 188), (71, 187)]

Test = tuple[int, int, int]  # an argument's place, a mask for it, and the value that it then has
Rule = tuple[tuple[int, int], list[Test], bool]  # a system call, tests that must all hold, and whether it is allowed

_libc = ctypes.CDLL(None, use_errno=True)


def become_supervisor() -> None:
    _call(_libc.prctl, PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with open("/proc/self/oom_score_adj", "w") as score:  # short of memory, the kernel ends a command, not the server
        score.write("1000")
    _call(_libc.prctl, PR_SET_DUMPABLE, 0, 0, 0, 0)  # the command must not take this process over


def landlock_version() -> int:
    return max(0, _libc.syscall(CREATE_RULESET, None, ctypes.c_long(0), 1)) if os.uname().machine in MACHINES else 0


def confine(landlock: tuple[int, dict[str, str]] | None, network: str, proxy_port: int | None) -> None:
    """`landlock` is the version to use and the access to each path. Without it, bubblewrap has done that part."""
    _call(_libc.prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call(_libc.capset, struct.pack("Ii", 0x20080522, 0), bytes(24))
    rules: list[Rule] = [(call, [], False) for call in KEYRINGS + IO_URING]
    if landlock:
        _restrict(*landlock, network, proxy_port)
        rules += _beyond_landlock(landlock[0], network)
    if os.uname().machine in MACHINES:
        _filter(rules)


def _restrict(version: int, paths: dict[str, str], network: str, proxy_port: int | None) -> None:
    on_files = (1 << (15 + (version >= DEVICE_CONTROL) + (version >= UNIX_SOCKETS))) - 1
    on_ports = BIND_TCP | CONNECT_TCP if version >= TCP and network != "host" else 0
    scopes = 0b11 if version >= SIGNALS else 0  # abstract sockets and signals
    ruleset = _call(_libc.syscall, CREATE_RULESET, struct.pack("QQQ", on_files, on_ports, scopes), 24, 0)
    for path, access in paths.items():
        handle = os.open(path, os.O_PATH)
        rights = RIGHTS[access] & on_files
        if not stat.S_ISDIR(os.fstat(handle).st_mode):
            rights &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
        _call(_libc.syscall, ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, handle), 0)
        os.close(handle)
    if proxy_port:
        _call(_libc.syscall, ADD_RULE, ruleset, 2, struct.pack("QQ", CONNECT_TCP, proxy_port), 0)
    _call(_libc.syscall, RESTRICT_SELF, ruleset, 0)


def _beyond_landlock(version: int, network: str) -> list[Rule]:
    """Of all the ways to reach a service, Landlock sees only a plain TCP connect and, lately, Unix sockets."""
    stream: Test = (1, 0xF, socket.SOCK_STREAM)
    rules: list[Rule] = [(call, [], False) for call in SYSTEM_V_IPC]
    rules.append((SOCKET, [(0, -1, socket.AF_UNIX)], version >= UNIX_SOCKETS))
    if version < UNIX_SOCKETS:  # either end of a datagram pair can send to any named socket
        rules += [(SOCKETPAIR, [(1, 0xF, kind)], False) for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW)]
    if network == "host":
        return rules
    if network == "public":
        rules.append((LISTEN, [], False))  # it needs no bind, and would open a port on every address
        for family in (socket.AF_INET, socket.AF_INET6):
            rules += [(SOCKET, [(0, -1, family), stream, (2, -1, tcp)], True) for tcp in (0, socket.IPPROTO_TCP)]
    rules += [(call, [(place, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN)], False) for call, place in SENDS.items()]
    return [*rules, (SOCKET, [], False)]


def _filter(rules: list[Rule]) -> None:
    """The first rule that matches decides. A call that none matches is allowed."""
    column, machine = MACHINES[os.uname().machine]
    load, mask, if_equal, if_at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, refuse = (give, 0, 0, 0x7FFF0000), (give, 0, 0, 0x50000 | errno.EACCES)
    # Calls made as on another kind of processor have other numbers.
    program = [
        (load, 0, 0, 4),
        (if_equal, 1, 0, machine),
        refuse,
        (load, 0, 0, 0),
        (if_at_least, 0, 1, 1 << 30),
        refuse,
    ]
    for call, tests, allowed in rules:
        block = [allow if allowed else refuse]
        for offset, bits, value in [
            *((16 + 8 * place, bits, value) for place, bits, value in tests),
            (0, -1, call[column]),
        ]:
            block[:0] = [(load, 0, 0, offset), (mask, 0, 0, bits & 0xFFFFFFFF), (if_equal, 0, len(block), value)]
        program += block
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*program, allow]))
    _call(_libc.prctl, PR_SET_SECCOMP, 2, struct.pack("HP", len(program) + 1, ctypes.addressof(code)), 0, 0)


def _call(function: "ctypes._NamedFuncPointer", *args: int | bytes) -> int:
    result: int = function(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function.__name__} {args[0]!r}: {os.strerror(ctypes.get_errno())}")
    return result
