"""Prometheus metrics. No label names a channel or a person, or holds a model's words."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest

from tagmate.app import App, Role
from tagmate.core.observing import Facts, Moment, Step, Watcher
from tagmate.monitoring.backlog import Backlog, backlog
from tagmate.monitoring.readiness import Question

Values = Mapping[Any, float]  # By the values of the labels.

MOST_VALUES = 100  # Of one label. Any further ones are counted as "other".
_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SLOW = (0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 3600)


class Metrics(Watcher):
    def __init__(self, role: Role | None) -> None:
        self._registry, self._role = CollectorRegistry(), role or "all"
        self._version = version("tagmate")
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._backlog = Question(lambda app: app.services.db.read(backlog))
        self._gauges: list[Metric] = []
        ProcessCollector(registry=self._registry)
        count, timed = self._counter, self._histogram
        self._runs = count("runs", "Runs that ended", "kind", "state")
        self._run_time = timed("run", "From the request to the run's end", _SLOW, "kind")
        self._run_wait = timed("run_wait", "From the request to the first work", _SLOW, "kind")
        self._requests = count("model_requests", "Model requests", "model", "purpose", "outcome")
        self._request_time = timed("model_request", "Length of a model request", _SLOW, "model")
        self._tokens = count("tokens", "Tokens charged", "model", "purpose", "type")
        self._cost = count("cost_dollars", "Cost, where the price is known", "model", "purpose")
        self._calls = count("tool_calls", "Tool calls", "tool", "outcome")
        self._call_time = timed("tool_call", "Length of a tool call", _SLOW, "tool")
        self._sends = count("deliveries", "Messages sent or changed", "platform", "outcome")
        self._send_time = timed("delivery", "Length of a delivery, with retries", _SLOW, "platform")
        self._wait = timed("database_wait", "From asking to the answer", _QUICK, "operation")
        self._busy = count("database_writing_seconds", "Time that the writer spent at work")

    @contextmanager
    def during(self, step: Step, facts: Facts) -> Iterator[None]:
        if step == "advance" and facts["first"]:
            run = facts["run"]
            self._run_wait.labels(*self._bound(kind=run.kind)).observe(_since(run.asked_at))
        began = time.perf_counter()
        try:
            yield
        finally:
            self._ended(step, facts, time.perf_counter() - began)

    def _ended(self, step: Step, facts: Facts, seconds: float) -> None:
        if step == "model":
            model, purpose = self._bound(model=facts["model"], purpose=facts["purpose"])
            self._requests.labels(model, purpose, facts["outcome"]).inc()
            self._request_time.labels(model).observe(seconds)
        elif step == "tool":
            self._call_time.labels(*self._bound(tool=facts["tool"])).observe(seconds)
        elif step == "delivery":
            platform = facts["channel"].platform
            self._sends.labels(platform, facts["outcome"]).inc()
            self._send_time.labels(platform).observe(seconds)

    def note(self, moment: Moment, facts: Facts) -> None:
        if moment == "database":
            self._wait.labels(facts["operation"]).observe(facts["seconds"])
        elif moment == "committed":
            self._busy.inc(facts["seconds"])
        elif moment == "called":
            self._calls.labels(*self._bound(tool=facts["tool"]), facts["outcome"]).inc()
        elif moment == "run_ended":
            [kind] = self._bound(kind=facts["run"].kind)
            self._runs.labels(kind, facts["state"]).inc()
            self._run_time.labels(kind).observe(_since(facts["run"].asked_at))
        elif moment == "charged":
            used, labels = (
                facts["used"],
                self._bound(model=facts["model"], purpose=facts["purpose"]),
            )
            for name in ("input", "output", "cache_read", "cache_write"):
                self._tokens.labels(*labels, name).inc(max(0, getattr(used, name)))
            self._cost.labels(*labels).inc(max(0, used.cost or 0))

    async def page(self, app: App | None) -> bytes:
        # One process speaks for the database, so that a sum over all of them is right.
        waiting = await self._backlog.answer(app) if app and app.services.leads else None
        self._gauges = [*self._own(app), *(_shared(waiting) if waiting else ())]
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for metric in self._registry.collect():
            # The time at which each series began would double their number.
            metric.samples = [s for s in metric.samples if not s.name.endswith("_created")]
            yield metric
        yield from self._gauges

    def _own(self, app: App | None) -> Iterator[Metric]:
        yield _gauge("info", "Always 1", {(self._version, self._role): 1}, "version", "role")
        yield _gauge("serving", "0 while it starts, stands by or stops", {(): bool(app)})
        yield _gauge("tasks", "Unfinished asyncio tasks", {(): len(asyncio.all_tasks())})
        platforms = {(box.name,): box.is_connected for box in app.inboxes} if app else {}
        yield _gauge("platform_connected", "1 while it listens", platforms, "platform")

    def _bound(self, **labels: str) -> list[str]:
        bound = []
        for name, value in labels.items():
            if len(known := self._values[name]) < MOST_VALUES:
                known.add(value)
            bound.append(value[:100] if value in known else "other")
        return bound

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"tagmate_{name}", meaning, labels, registry=self._registry)

    def _histogram(
        self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str
    ) -> Histogram:
        name = f"tagmate_{name}_seconds"
        return Histogram(name, meaning, labels, buckets=buckets, registry=self._registry)


def _shared(now: Backlog) -> Iterator[Metric]:
    states = {(state,): count for state, count in now.runs.items()}
    unsent = {("unsent",): now.unsent, ("refused",): now.refused}
    yield _gauge("unfinished_runs", "Runs that have yet to end", states, "state")
    yield _gauge("queue_depth", "Runs that wait for a free place", {(): now.queue})
    yield _gauge("queue_age_seconds", "Since the oldest was asked for", {(): now.queue_age})
    yield _gauge("outbox_messages", "Messages that are owed", unsent, "state")
    yield _gauge("outbox_age_seconds", "Age of the oldest unsent one", {(): now.unsent_age})


def _gauge(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    family = GaugeMetricFamily(f"tagmate_{name}", meaning, labels=labels)
    for which, value in values.items():
        family.add_metric(which, value)
    return family


def _since(at: float) -> float:
    return max(0, time.time() - at)  # The platform's clock may be ahead of ours.
