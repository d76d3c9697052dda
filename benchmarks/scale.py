"""How cost grows: with ten times the work, with many stored conversations, and over many runs. Linux only.

.venv/bin/python -m benchmarks.scale [NAME ...]
"""

import contextlib
import json
import socket
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.rig import API_KEY, Gateway, Model, run_body

WIDE = {"max_concurrent_subagents": 1000, "max_total_subagents": 1000, "max_total_tokens": 10**9}


@contextlib.contextmanager
def warm_bench() -> Iterator[Bench]:
    with Model() as model, Gateway(model) as gateway:
        bench = Bench("leadhand", model, gateway, 1)
        for _ in range(8):  # each event loop has its first call to make
            bench.fan_out(1, [{"calls": [bench.write("a.txt", 40)]}, {"text": "got-<tag>-back"}])
            bench.converse(1)
        yield bench


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def resident_megabytes(gateway: Gateway) -> float:
    return int(Path(f"/proc/{gateway.process.pid}/statm").read_text().split()[1]) * 4096 / 2**20


def thousand() -> None:
    """1,000 subagents that stream for 10 s each, write a file and answer; then 1,000 more, which are stopped."""
    with warm_bench() as bench:
        gateway, thread = bench.gateway, bench.gateway.new_thread()
        work = {"tokens": 100, "pace": 0.1, "calls": [bench.write("<tag>.txt", 40)], "gate": "all"}
        bench.fan_out(1000, [work, {"text": "got-<tag>-back"}])
        began, run = time.monotonic(), gateway.call(f"/api/threads/{thread}/runs", run_body("[[play:lead]]", **WIDE))
        while len(bench.model.requests("sub")) < 1000:
            time.sleep(0.25)
        print(f"all 1,000 are live after {time.monotonic() - began:.1f} s")
        delays = [seconds(lambda: gateway.call("/health")) for _ in range(50)]
        print(f"/health, the slowest of 50: {1000 * max(delays):.0f} ms")
        print(f"their page: {seconds(lambda: gateway.open(f'/threads/{thread}').read()):.2f} s")
        bench.model.call("/open", "all")
        gateway.call(f"/api/threads/{thread}/runs/{run['run_id']}/join")
        done = sum(task["status"] == "completed" for task in gateway.call(f"/api/threads/{thread}/tasks"))
        print(f"{done} completed after {time.monotonic() - began:.1f} s; peak memory {gateway.peak_megabytes():.0f} MB")

        bench.fan_out(1000, [{"tokens": 1000, "pace": 0.1}])
        gateway.call(f"/api/threads/{(thread := gateway.new_thread())}/runs", run_body("[[play:lead]]", **WIDE))
        while len(bench.model.requests("sub")) < 1000:
            time.sleep(0.25)
        print(f"Stop, with 1,000 streaming: {seconds(lambda: gateway.call(f'/api/threads/{thread}/cancel', {})):.2f} s")


def turns(bench: Bench, count: int) -> None:
    bench.scale = count / 100
    bench.long()


def tasks(bench: Bench, count: int) -> None:
    """Each cites its file, so that the check of citations counts too."""
    bench.fan_out(count, [{"calls": [bench.write("<tag>.txt", 40)]}, {"text": "I wrote `<tag>.txt`. got-<tag>-back"}])
    bench.converse(count)


def conversations(bench: Bench, count: int) -> None:
    bench.fan_out(3, [{"calls": [bench.write("<tag>.txt", 40)]}, {"tokens": 50, "text": "got-<tag>-back"}])
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(bench.converse, [3] * count))


def messages(bench: Bench, count: int) -> None:
    bench.model.plays(lead=[{"tokens": 100}])
    thread = bench.gateway.new_thread()
    for _ in range(count):
        list(bench.gateway.stream(thread, "[[play:lead]]"))


def viewers(bench: Bench, count: int) -> None:
    """Pages that are open on one conversation of eight busy subagents."""
    gateway, thread = bench.gateway, bench.gateway.new_thread()
    bench.fan_out(8, bench.busy_subagent()[0])

    def view() -> None:
        with gateway.open(f"/threads/{thread}/live?seq=0") as stream:
            next(line for line in stream if b"closing-" in line)

    watching = [threading.Thread(target=view) for _ in range(count)]
    for each in watching:
        each.start()
    list(gateway.stream(thread, "[[play:lead]]"))
    for each in watching:
        each.join()


def growth() -> None:
    for work, count in ((turns, 19), (tasks, 100), (conversations, 20), (messages, 50), (viewers, 5)):
        costs = []
        for size in (count, 10 * count):
            with warm_bench() as bench:
                cpu, stored = bench.gateway.cpu_seconds(), bench.gateway.stored_megabytes()
                work(bench, size)
                costs.append((bench.gateway.cpu_seconds() - cpu, bench.gateway.stored_megabytes() - stored))
        (cpu, stored), (more_cpu, more_stored) = costs
        print(
            f"{count} and {10 * count} {work.__name__}: CPU {cpu:.2f} and {more_cpu:.2f} s ({more_cpu / cpu:.1f}x),",
            end=" ",
        )
        print(f"storage {stored:.2f} and {more_stored:.2f} MB ({more_stored / stored:.1f}x)", flush=True)


def stored() -> None:
    """Start-up and the lists, with 10 and with 10,000 conversations."""
    with warm_bench() as bench:
        gateway = bench.gateway
        bench.model.plays(lead=[{"tokens": 100}])

        def converse(number: int) -> None:
            body = run_body(f"[[play:lead]] about thing{number}") | {"metadata": {"n": number}}
            gateway.call("/api/runs/wait", body)

        trials = {
            "the list": lambda: gateway.open("/conversations").read(),
            "searching for a word that is nowhere": lambda: gateway.open("/conversations?q=nowhere").read(),
            "threads.search": lambda: gateway.call("/api/threads/search", {}),
            "threads.search by metadata that none has": lambda: gateway.call(
                "/api/threads/search", {"metadata": {"a": 1}}
            ),
        }
        for total, more in ((10, 2), (10_000, 9_990)):
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(converse, range(more)))
            starts = []
            for _ in range(3):
                gateway.kill()
                gateway.start()
                starts.append(gateway.start_seconds)
            times = {name: statistics.median(seconds(trial) for _ in range(5)) for name, trial in trials.items()}
            print(
                f"{total:,}: start {min(starts):.2f} s;", "; ".join(f"{k} {1000 * v:.0f} ms" for k, v in times.items())
            )


def plateau() -> None:
    """Memory over 1,000 runs of three subagents, each in a new conversation."""
    with warm_bench() as bench:
        for done in range(200, 1001, 200):
            for _ in range(20):
                conversations(bench, 10)
            print(f"after {done} runs: {resident_megabytes(bench.gateway):.0f} MB", flush=True)


def stalled() -> None:
    """A run of 32 busy subagents: alone, and beside ten viewers that an earlier 10 MB have brought to a stand."""
    for count in (0, 10):
        with warm_bench() as bench, contextlib.ExitStack() as stack:
            gateway, thread = bench.gateway, bench.gateway.new_thread()
            for path in [f"/api/threads/{thread}/events", f"/threads/{thread}/live?seq=0"] * (count // 2):
                viewer = stack.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
                viewer.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nx-api-key: {API_KEY}\r\n\r\n".encode())
            bench.fan_out(50, [{"text": "x" * 200_000}])
            list(gateway.stream(thread, "[[play:lead]]", **WIDE))
            time.sleep(5)
            bench.fan_out(32, bench.busy_subagent()[0])
            began = time.monotonic()
            list(gateway.stream(thread, "[[play:lead]]", **WIDE))
            print(f"{count} stalled viewers: {time.monotonic() - began:.2f} s")


def prompts() -> None:
    with warm_bench() as bench:
        print(json.dumps({play: bench.model.requests(play)[0]["bytes"] for play in ("lead", "sub")}), "bytes")


if __name__ == "__main__":
    for trial in (prompts, thousand, growth, stalled, plateau, stored):
        if trial.__name__ in (sys.argv[1:] or [trial.__name__]):
            print(f"== {trial.__name__}", flush=True)
            trial()
