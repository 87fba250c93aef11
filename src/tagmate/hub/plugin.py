"""The hub inside a running Tagmate. Most have no agents, so each part is imported when needed."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from tagmate.core.http import Reply, Request
from tagmate.hub import retention, tokens
from tagmate.hub.bridge import plugin as bridge
from tagmate.hub.digest import plugin as digest
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.store.database import reading

if TYPE_CHECKING:
    from tagmate.hub.remote import Remote


def register(registry: Registry) -> None:
    served = _Served(registry)
    registry.on_start(served.start)
    registry.eraser(retention.erase_details)
    registry.route("POST", tokens.PATH, 2 * 2**20, served.has_tokens)(served.handle)
    bridge.register(registry)
    digest.register(registry)
    registry.movers["claude-slack"] = _move


async def _move(*arguments: Any) -> None:
    from tagmate.hub import moving

    await moving.move(*arguments)


class _Served:
    def __init__(self, registry: Registry) -> None:
        self._settings = registry.settings

    async def start(self, services: Services) -> None:
        self._services = services
        if services.serving:
            keeping = retention.keep(services.db, self._settings.data_dir, services)
            services.tasks.start(keeping, "hub retention")

    def has_tokens(self) -> bool:
        with reading(self._settings.store) as tx:
            return bool(tokens.all_tokens(tx))

    async def handle(self, request: Request) -> Reply:
        return await self._remote.handle(request)

    @cached_property
    def _remote(self) -> "Remote":
        from tagmate.hub.remote import Remote

        return Remote(self._services)
