"""Every server in the installation, for the operator."""

import asyncio
from collections.abc import Iterator

from tagmate.core.checks import Check
from tagmate.runtime.plugins import Registry
from tagmate.tools.connectors.link import Link, load_sdk
from tagmate.tools.connectors.pool import Pool
from tagmate.tools.connectors.servers import Offer, defined
from tagmate.tools.entries import layers

_AT_ONCE = 8


def definitions(registry: Registry) -> Iterator[Offer]:
    for folder, layer in layers(registry):
        yield from (Offer(server, folder, True) for server in defined(layer))


async def check_all(registry: Registry, offers: list[Offer] | None = None) -> list[Check]:
    """Connects to each, on a connection of its own."""
    if offers is None:
        offers = await asyncio.to_thread(list, definitions(registry))
    places = asyncio.Semaphore(_AT_ONCE)

    async def check(offer: Offer) -> Check:
        async with places:
            await load_sdk()
            link = Link(offer, offer.home, registry, Pool(registry).call)
            try:
                await link.ready(min(link.patience, 15))
                return _verdict(link)
            finally:
                link.retire()
                if link.task:
                    await link.task

    return await asyncio.gather(*map(check, offers))


def _verdict(link: Link) -> Check:
    name, file = f"Connector {link.name} ({link.offer.home})", f"channels/{link.offer.home}"
    if link.problem or link.catalog is None:
        problem = link.problem
        said = f" ({problem.detail})" if problem and problem.detail else ""
        fix = f"Check the server, and its entry in {file}/tools.toml."
        return Check(name, "fail", f"unavailable: {problem or 'it does not answer'}{said}", fix)
    count = len(link.catalog.remotes)
    detail = f"{count} tool{'s' * (count != 1)}"
    if unmatched := link.catalog.unmatched:
        fix = f"Correct allowed_tools in {file}/tools.toml."
        return Check(name, "warn", f"{detail}; it has no {', '.join(unmatched)}", fix)
    return Check(name, "ok", detail)
