"""The public listener, for webhooks and chat platforms. It opens only once a route needs it."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator, Iterable

import structlog

from tagmate.app import App
from tagmate.core.http import Route
from tagmate.core.platform import Hosted
from tagmate.core.tasks import Tasks
from tagmate.runtime.plugins import Registry
from tagmate.web.ports import bind

log = structlog.get_logger()

LOOK_EVERY = 30
_CHAT_FIRST = 5  # Seconds. Loading the HTTP server would slow the platforms' connecting.


@contextlib.asynccontextmanager
async def listening(app: App) -> AsyncIterator[None]:
    tasks = Tasks()
    tasks.start(_listen(app), "public listener")
    try:
        yield
    finally:
        await tasks.drain(0)


async def _listen(app: App) -> None:
    settings, registry = app.services.settings, app.services.registry
    hosted = [p for p in registry.platforms.values() if isinstance(p, Hosted) and p.routes]
    routes = [*(route for p in hosted for route in p.routes), *registry.routes.values()]
    host, port = settings.tagmate_public_host, settings.tagmate_public_port
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(app.connected(), 0 if hosted else _CHAT_FIRST)
    while True:
        if await asyncio.to_thread(_needed, registry, routes):
            serving = await asyncio.to_thread(importlib.import_module, "tagmate.web.serving")
            try:
                listener = bind(host, port)
            except OSError as error:
                fix = "Set TAGMATE_PUBLIC_HOST and TAGMATE_PUBLIC_PORT. It is tried again soon."
                log.error(f"can't listen on {host}:{port}", cause=error.strerror, fix=fix)
            else:
                log.info("listening", host=host, port=listener.getsockname()[1])
                for platform in hosted:
                    platform.reachable()
                with listener:
                    await serving.serve(serving.application(routes), listener)
        await asyncio.sleep(LOOK_EVERY)


def _needed(registry: Registry, routes: Iterable[Route]) -> bool:
    for route in routes:
        try:
            if route.needed is None or route.needed():
                return True
        except Exception as error:  # One plugin's fault must not keep the port shut for the rest.
            registry.report(route.path, error)
    return False
