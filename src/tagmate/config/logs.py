"""Logging to standard error, with secrets taken out of every line, ours or a library's."""

import logging
import sys
from collections.abc import Callable

import structlog


def configure_logs(redact: Callable[[str], str], level: int = logging.INFO) -> None:
    render = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    last: list[structlog.typing.Processor] = [
        formatter.remove_processors_meta,
        lambda *entry: redact(render(*entry)),
    ]
    handler.setFormatter(formatter(foreign_pre_chain=stamps, processors=last))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("tagmate").setLevel(level)
    logging.captureWarnings(True)
