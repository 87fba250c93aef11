"""Connectors: the tools of MCP servers. The SDK is loaded only where a server is defined."""

import asyncio
import contextlib
from collections.abc import Iterable

from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.core.spelling import bare, phrase
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.tools.connectors import survey, switches
from tagmate.tools.connectors.link import load_sdk
from tagmate.tools.connectors.pool import Pool
from tagmate.tools.connectors.servers import Servers, Switches

_ACTION = "(?P<action>allow|deny|enable|disable)"


def register(registry: Registry) -> None:
    registry.add_policy("mcp_server", Servers)
    registry.add_policy("mcp", Switches)
    pool = registry.parts[Pool] = Pool(registry)
    registry.toolset(pool.tools)
    registry.section(pool.notice)
    registry.on_stop(pool.close)

    @registry.command(phrase("mcp", "list|status"), "", "")
    @registry.command(phrase("mcp"), "mcp", "List this channel's connectors")
    async def show(ctx: Context) -> str:
        return await switches.describe(pool, ctx)

    @registry.command(phrase("mcp", _ACTION), "", "")
    @registry.command(
        phrase("mcp", _ACTION, r"(?P<server>\S{1,200})"),
        "mcp allow|deny <server>",
        "Switch a connector on or off here (admins)",
    )
    async def switch(ctx: Context, action: str, server: str = "") -> str:
        return await switches.switch(pool, ctx, action, bare(server))

    @registry.command(phrase("mcp", "reset"), "mcp reset", "Undo those switches (admins)")
    async def reset(ctx: Context) -> str:
        return await switches.reset(pool, ctx)

    @registry.doctor
    async def check() -> Iterable[Check]:
        return await survey.check_all(registry)

    @registry.on_start
    async def start(services: Services) -> None:
        offers = await asyncio.to_thread(list, survey.definitions(registry))
        for offer in offers:  # Its secrets are secret even while it is off.
            with contextlib.suppress(ConfigError):
                offer.server.resolved(registry.settings.env, registry.redact)
        if offers and services.serving:
            services.tasks.start(load_sdk(), "load the MCP SDK")
