"""The port for probes and metrics. Every role has it, from its start to its exit."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import structlog
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError
from tagmate.core.http import Reply, Request, Route
from tagmate.core.tasks import Tasks
from tagmate.monitoring.metrics import Metrics
from tagmate.monitoring.readiness import Readiness
from tagmate.web import serving
from tagmate.web.ports import bind

if TYPE_CHECKING:
    from tagmate.monitoring.monitor import Monitor

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def listening(
    settings: Settings, monitor: "Monitor", metrics: Metrics
) -> AsyncIterator[None]:
    readiness = Readiness(monitor.role)

    async def healthz(_: Request) -> Reply:
        return Reply(200, "ok\n")  # A restart would mend nothing but a loop that can't say this.

    async def readyz(_: Request) -> Reply:
        problem = await readiness.problem(monitor.app)
        return Reply(503, f"not ready: {problem}\n") if problem else Reply(200, "ready\n")

    async def page(_: Request) -> Reply:
        return Reply(200, await metrics.page(monitor.app), CONTENT_TYPE_PLAIN_0_0_4)

    handlers = {"/healthz": healthz, "/readyz": readyz, "/metrics": page}
    application = serving.application(Route("GET", *entry, 0) for entry in handlers.items())
    host, port = settings.tagmate_monitor_host, settings.tagmate_monitor_port or 0
    try:
        listener = bind(host, port)
    except OSError as error:  # Probes would reach another process, or none.
        raise ConfigError(
            f"Probes and metrics can't listen on {host}:{port}: {error.strerror}. "
            "Give each process its own TAGMATE_MONITOR_PORT, or check TAGMATE_MONITOR_HOST."
        ) from None
    log.info("probes and metrics", host=host, port=listener.getsockname()[1])
    tasks = Tasks()
    with listener:
        tasks.start(serving.serve(application, listener), "monitor")
        try:
            yield
        finally:
            await tasks.drain(0)
