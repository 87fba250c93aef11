"""Logging to standard error, with secrets taken out of every line, ours or a library's."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import structlog
from structlog.typing import EventDict, Processor

Redact = Callable[[str], str]

_LABELS: ContextVar[Mapping[str, object] | None] = ContextVar("labels", default=None)


def configure_logs(redact: Redact, level: int = logging.INFO, form: str = "text") -> None:
    stamps, render = _json(redact) if form == "json" else _text(redact)
    stamps = [structlog.processors.add_log_level, *stamps]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    last = [formatter.remove_processors_meta, render]
    handler.setFormatter(formatter(foreign_pre_chain=stamps, processors=last))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("tagmate").setLevel(level)
    logging.captureWarnings(True)


@contextmanager
def labelled(labels: Mapping[str, object]) -> Iterator[None]:
    """Add these to each JSON line. A task that is started meanwhile loses them at the end too."""
    held = {name: value for name, value in labels.items() if value is not None}
    token = _LABELS.set(held)
    try:
        yield
    finally:
        held.clear()
        _LABELS.reset(token)


def _text(redact: Redact) -> tuple[list[Processor], Processor]:
    render = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    stamp = structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S")
    return [stamp], lambda *entry: redact(render(*entry))


def _json(redact: Redact) -> tuple[list[Processor], Processor]:
    def render(_: object, __: str, entry: EventDict) -> str:
        # Each value by itself, since escaping could hide a secret and redacting break an escape.
        return json.dumps(
            {
                name: value if isinstance(value, int | float | None) else redact(str(value))
                for name, value in {**(_LABELS.get() or {}), **entry}.items()
            }
        )

    stamp = structlog.processors.TimeStamper("iso", key="time")
    return [stamp, structlog.processors.format_exc_info], render
