import contextlib
from collections import defaultdict

import aiohttp
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.monitoring.monitor import Monitor
from tests.servers import free_port


class Port:
    """A process's port for probes and metrics, as a prober sees it."""

    def __init__(self):
        self.number = free_port()
        self.env = {"TAGMATE_MONITOR_PORT": str(self.number)}

    async def get(self, path):
        async with aiohttp.request("GET", f"http://127.0.0.1:{self.number}{path}") as response:
            return response.status, await response.text()

    async def metrics(self):
        """By the name and the labels' values, in the order of the labels' names."""
        found = defaultdict(float)
        for family in text_string_to_metric_families((await self.get("/metrics"))[1]):
            for name, labels, value, *_ in family.samples:
                found[name.removeprefix("tagmate_"), *(labels[k] for k in sorted(labels))] = value
        return found


@pytest.fixture
def new_port():
    return Port


@pytest.fixture
def monitored(team):
    """Serves in this process, as `tagmate serve` does."""

    @contextlib.asynccontextmanager
    async def serve(plugins=(), **env):
        settings, monitor = load_settings(environ=team.env | env), Monitor(None)
        how = {"serving": True, "plugins": plugins, "observer": monitor.observer}
        async with monitor.watching(settings), running(settings, **how) as team.app:
            with monitor.serving(team.app):
                await team.until(team.app.inboxes[0].has_connected.is_set)
                yield

    return serve


class Receiver:
    """An OTLP receiver."""

    def __init__(self):
        self.spans, self.raw, self.headers, self.env = [], b"", {}, {}

    async def take(self, request):
        body, self.headers = await request.read(), request.headers
        self.raw += body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return web.Response(content_type="application/x-protobuf")


@pytest.fixture
async def receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/v1/traces", receiver.take)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{runner.addresses[0][1]}/"
    yield receiver
    await runner.cleanup()
