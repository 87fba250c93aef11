"""OpenTelemetry traces: one for each run, across its waits, restarts and processes.

The provider is not made the global one, or libraries would add spans of their own, with content.
"""

import hashlib
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    set_span_in_context,
)
from opentelemetry.util.re import parse_env_headers

from tagmate.config.settings import Settings
from tagmate.core.observing import Facts, Moment, Step, Watcher
from tagmate.store.runs import Run

if TYPE_CHECKING:
    from tagmate.monitoring.monitor import Monitor

MAX_CONTENT = 8000  # Characters.
_EXPORT_SECONDS = 3  # So that a receiver that is away can't hold up a shutdown for long.
_CONTENT = {
    "arguments": "gen_ai.tool.call.arguments",
    "result": "gen_ai.tool.call.result",
    "text": "tagmate.model.text",
}


class _Ids(RandomIdGenerator):
    """A run's own span is made last, but its children must name it before that."""

    fixed: SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self.fixed.trace_id if self.fixed else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.fixed.span_id if self.fixed else super().generate_span_id()


def _root(run_key: str) -> SpanContext:
    """Every process works out the same ids, so none has to be stored or passed on."""
    digest = hashlib.sha256(run_key.encode()).digest()
    return SpanContext(int.from_bytes(digest[:16]), int.from_bytes(digest[16:24]), is_remote=True)


class Traces(Watcher):
    def __init__(self, settings: Settings, monitor: "Monitor") -> None:
        self._monitor, self._content = monitor, settings.tagmate_traces == "content"
        self._ids = _Ids()
        self._advance: ContextVar[tuple[int, Span] | None] = ContextVar("advance", default=None)
        service = {
            "service.name": settings.otel_service_name,
            "service.version": version("tagmate"),
            "host.name": socket.gethostname(),
            "tagmate.role": monitor.role or "all",
        }
        self._provider = TracerProvider(
            TraceIdRatioBased(settings.tagmate_traces_share),
            Resource.create(service),
            shutdown_on_exit=False,
            id_generator=self._ids,
        )
        exporter = OTLPSpanExporter(
            f"{settings.otel_exporter_otlp_endpoint.rstrip('/')}/v1/traces",
            headers=dict(parse_env_headers(settings.otel_exporter_otlp_headers, liberal=True)),
            timeout=_EXPORT_SECONDS,
        )
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("tagmate")

    def close(self) -> None:
        self._provider.shutdown()

    @contextmanager
    def during(self, step: Step, facts: Facts) -> Iterator[None]:
        if not (parent := self._parent(step, facts)):
            yield
            return
        name, attributes = _named(step, facts)
        kind = SpanKind.CLIENT if step in ("model", "delivery") else SpanKind.INTERNAL
        span = self._tracer.start_span(name, set_span_in_context(parent), kind, attributes)
        token = self._advance.set((facts["run"].id, span)) if step == "advance" else None
        try:
            yield
        finally:
            if token:
                self._advance.reset(token)
            span.set_attributes(self._results(facts))
            if facts["outcome"] in ("failed", "refused"):
                span.set_status(StatusCode.ERROR)
            span.end()

    def note(self, moment: Moment, facts: Facts) -> None:
        if moment != "run_ended":
            return
        run: Run = facts["run"]
        attributes = _about(run) | {"tagmate.run.state": facts["state"]}
        began = int(min(run.asked_at, time.time()) * 1e9)
        self._ids.fixed = _root(run.key)
        span = self._tracer.start_span(
            f"run {run.kind}", Context(), attributes=attributes, start_time=began
        )
        self._ids.fixed = None
        if facts["state"] == "failed":
            span.set_status(StatusCode.ERROR)
        span.end()

    def _parent(self, step: Step, facts: Facts) -> Span | None:
        if step == "delivery":  # The outbox key of a run's message starts with the run's.
            key, dash, _ = facts["key"].partition("-")
            return NonRecordingSpan(_root(key)) if dash and facts["run_id"] else None
        run, advance = facts["run"], self._advance.get()
        if step != "advance" and advance and advance[0] == run.id:
            return advance[1]
        return NonRecordingSpan(_root(run.key))

    def _results(self, facts: Facts) -> dict[str, Any]:
        found = {"tagmate.outcome": facts["outcome"]}
        if "error" in facts:
            found["error.type"] = facts["error"]
        if used := facts.get("used"):
            found["gen_ai.usage.input_tokens"] = used.input
            found["gen_ai.usage.output_tokens"] = used.output
        # The app knows the secrets. Without one, as while it drains, content is left out.
        if self._content and (app := self._monitor.app):
            for fact in facts.keys() & _CONTENT.keys():
                found[_CONTENT[fact]] = app.services.clean(facts[fact])[:MAX_CONTENT]
        return found


def _about(run: Run) -> dict[str, Any]:
    parent = {"tagmate.run.parent_id": run.parent_id} if run.parent_id else {}
    channel = run.place.channel.folder
    return {
        "tagmate.run.id": run.id,
        "tagmate.run.kind": run.kind,
        "tagmate.channel": channel,
    } | parent


def _named(step: Step, facts: Facts) -> tuple[str, dict[str, Any]]:
    """Names follow OpenTelemetry's conventions for generative AI, where they have one."""
    if step == "delivery":
        return f"deliver {facts['channel'].platform}", {"tagmate.run.id": facts["run_id"]}
    if step == "advance":
        return "advance", _about(facts["run"])
    operation, name = (
        ("chat", facts["model"]) if step == "model" else ("execute_tool", facts["tool"])
    )
    attributes = {"tagmate.run.id": facts["run"].id, "gen_ai.operation.name": operation}
    if step == "model":
        attributes |= {"gen_ai.request.model": name, "tagmate.purpose": facts["purpose"]}
    else:
        attributes["gen_ai.tool.name"] = name
    return f"{operation} {name}", attributes
