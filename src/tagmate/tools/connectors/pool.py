"""Every channel's connections, kept in step with its files. No two channels share one."""

import asyncio
from collections.abc import Collection, Iterable
from time import monotonic

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.gate import find_tool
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
        # A copy, since other runs may be waiting on what they were given.
        old, links = dict(self._links.pop(folder, {})), {}
        for name, offer in offers(scope.config, folder, scope.channel.shared).items():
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
        links = (await self.settled(ctx)).values()
        if awaited := _awaited(ctx, links):
            await load_sdk()
            await asyncio.gather(*(link.ready(link.patience) for link in awaited))
        tools: list[Tool] = []
        room = MAX_DIRECT
        for link in links:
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


def _awaited(ctx: Context, links: Collection[Link]) -> list[Link]:
    """The servers yet to start whose tool the run may be resuming at, as after an approval."""
    exchange = ctx.transcript.in_hand
    if not exchange or not (starting := [link for link in links if link.catalog is None]):
        return []
    known = {t.name: t for link in links if link.catalog for t in link.catalog.on_demand}
    known |= ctx.services.registry.tools
    names = {exchange.response.calls[position].name for position in exchange.open}
    missing = [name for name in names - {"load_tools"} if not find_tool(known, name)]
    bare = any(not name.startswith("mcp__") for name in missing)
    return [
        link
        for link in starting
        if bare or any(name.startswith(link.offer.server.prefix) for name in missing)
    ]
