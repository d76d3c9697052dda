"""Prometheus metrics, in a registry of their own so that they stay out of an embedding program's."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from leadhand.events import Usage
from leadhand.telemetry.work import Work

BUCKETS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
MAX_NAMES = 100
LABELS = {"run": "assistant", "task": "role", "model_call": "model", "tool_call": "tool"}
Load = Callable[[], tuple[int, int]]  # how many are running, and how many waiting


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace="leadhand", registry=self.registry)
        histogram = partial(Histogram, namespace="leadhand", unit="seconds", registry=self.registry, buckets=BUCKETS)
        self.queue_wait = histogram("queue_wait", "How long a turn waited for a slot")
        self._times = {kind: histogram(kind, f"How long a {kind} took", [label]) for kind, label in LABELS.items()}
        self._ended = counter("ended", "Runs, tasks and calls that have ended", ["kind", "status"])
        self._tokens = counter("tokens", "Tokens. Cached ones are also counted as input", ["model", "purpose", "kind"])
        self._cost = counter("cost_dollars", "US dollars, for models with a known price", ["model", "purpose"])
        self._names: defaultdict[str, set[str]] = defaultdict(set)

    def watch(self, turns: Load, model_calls: Load, shell_commands: Load) -> None:
        """Gauges are read at each scrape, so no cancellation or restart can leave one wrong."""
        gauge = partial(Gauge, namespace="leadhand", registry=self.registry)
        gauge("slots_in_use", "Turns that hold a slot").set_function(lambda: turns()[0])
        gauge("queue_depth", "Turns that wait for a slot").set_function(lambda: turns()[1])
        gauge("model_calls_running", "Calls that a provider is serving").set_function(lambda: model_calls()[0])
        gauge("model_calls_waiting", "Calls held back by a limit").set_function(lambda: model_calls()[1])
        gauge("shell_commands_running", "Commands that are running").set_function(lambda: shell_commands()[0])
        gauge("shell_commands_waiting", "Commands held back by the limit").set_function(lambda: shell_commands()[1])

    def count(self, work: Work) -> None:
        if label := LABELS.get(work.kind):
            self._ended.labels(work.kind, work.status).inc()
            if work.seconds or work.kind.endswith("_call"):  # what was stopped in the queue never ran
                self._times[work.kind].labels(self._bounded(label, work.name)).observe(work.seconds)

    def spend(self, model: str, purpose: str, usage: Usage) -> None:
        model = self._bounded("model", model)
        counts = {"input": usage.input_tokens, "output": usage.output_tokens, "cached": usage.cached_tokens}
        for kind, count in counts.items():
            self._tokens.labels(model, purpose, kind).inc(max(0, count))
        if usage.cost:
            self._cost.labels(model, purpose).inc(usage.cost)

    def _bounded(self, label: str, name: str) -> str:
        """Clients choose the names of models, and other servers those of tools."""
        if len(names := self._names[label]) < MAX_NAMES:
            names.add(name[:128])
        return name[:128] if name[:128] in names else "other"
