"""Every channel's connections, kept in step with its files. No two channels share one."""

import asyncio
from collections.abc import Iterable
from time import monotonic

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Arguments, Output, Tool
from tagmate.tools.connectors.catalog import Remote
from tagmate.tools.connectors.link import Link, load_sdk
from tagmate.tools.connectors.servers import offers

MAX_DIRECT = 32  # Tools of all servers together that are offered without being loaded.


class Pool:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._links: dict[str, dict[str, Link]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def links(self, scope: Scope) -> dict[str, Link]:
        """The servers that are on here. Asking starts them, and stops any that no longer are."""
        folder = scope.channel.folder
        old, links = self._links.pop(folder, {}), {}
        for name, offer in offers(scope.config, folder).items():
            if offer.on:
                same = name in old and old[name].offer == offer
                link = old.pop(name) if same else Link(offer, folder, self._registry, self.call)
                links[name] = link
                link.want()
        if links:
            self._links[folder] = links
        for link in old.values():
            self._retire(link)
        return links

    async def settled(self, scope: Scope) -> dict[str, Link]:
        """The same, after a short wait for any that have only just been started."""
        links = self.links(scope)
        for link in links.values():
            if (left := link.hold_until - monotonic()) > 0:
                await link.settled(left)
        return links

    async def tools(self, ctx: Context) -> Iterable[Tool]:
        tools: list[Tool] = []
        room = MAX_DIRECT
        for link in (await self.settled(ctx)).values():
            if link.catalog is None and _is_called(ctx, link):
                await load_sdk()
                await link.ready(link.patience)
            if catalog := link.catalog:
                direct = catalog.direct if len(catalog.direct) <= room else ()
                room -= len(direct)
                tools += direct or catalog.on_demand
        return tools

    async def notice(self, ctx: Context) -> str:
        """Tells the model what is missing, so that it can say so and not make something up."""
        lines = [
            f"- {link.name}: {link.status}"
            for link in self._links.get(ctx.channel.folder, {}).values()
            if link.status and ctx.config.rule(f"{link.offer.server.prefix}*") != "deny"
        ]
        heading = "These connectors are unavailable just now. Say so if a request needs one:"
        return "\n".join((heading, *lines)) if lines else ""

    async def call(self, remote: Remote, ctx: Context, arguments: Arguments) -> Output:
        """Looks the server up again: it may have been switched off since the model chose it."""
        if link := self.links(ctx).get(remote.server):
            return await link.call(remote, arguments)
        raise ToolError(f"Not made: {remote.server} is switched off in this channel.")

    async def close(self) -> None:
        while self._links:
            for link in self._links.popitem()[1].values():
                self._retire(link, now=True)
        await asyncio.gather(*self._closing)

    def _retire(self, link: Link, *, now: bool = False) -> None:
        link.retire(now=now)
        if link.task and not link.task.done():
            self._closing.add(link.task)
            link.task.add_done_callback(self._closing.discard)


def _is_called(ctx: Context, link: Link) -> bool:
    """Whether the run is resuming at a call to this server, as after an approval."""
    exchange = ctx.transcript.in_hand
    names = [exchange.response.calls[n].name for n in exchange.open] if exchange else []
    others = {"load_tools", *ctx.services.registry.tools}
    bare = any(name not in others and not name.startswith("mcp__") for name in names)
    return bare or any(name.startswith(link.offer.server.prefix) for name in names)
