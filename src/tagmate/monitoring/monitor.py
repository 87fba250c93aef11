"""One for the life of a server. The `App` behind it comes and goes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from importlib import import_module

from tagmate.app import App, Role
from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError
from tagmate.core.observing import Observer, Watcher


class Monitor:
    def __init__(self, role: Role | None) -> None:
        self.role = role
        self.app: App | None = None  # Only while it serves: not starting, standing by or draining.
        self._watchers: list[Watcher] = []
        self.observer = Observer(self._watchers)

    @contextlib.asynccontextmanager
    async def watching(self, settings: Settings) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            if settings.tagmate_log_format == "json":
                from tagmate.monitoring.run_logs import RunLogs

                self._watchers.append(RunLogs())
            if settings.tagmate_traces != "off":
                try:
                    traces = import_module("tagmate.monitoring.traces").Traces(settings, self)
                except ImportError:
                    raise ConfigError(
                        "TAGMATE_TRACES needs OpenTelemetry. Install it: pip install "
                        "'tagmate[otel]'."
                    ) from None
                self._watchers.append(traces)
                stack.push_async_callback(asyncio.to_thread, traces.close)
            if settings.tagmate_monitor_port is not None:
                from tagmate.monitoring.listener import listening
                from tagmate.monitoring.metrics import Metrics

                self._watchers.append(metrics := Metrics(self.role))
                await stack.enter_async_context(listening(settings, self, metrics))
            yield

    @contextlib.contextmanager
    def serving(self, app: App) -> Iterator[None]:
        self.app = app
        try:
            yield
        finally:
            self.app = None
