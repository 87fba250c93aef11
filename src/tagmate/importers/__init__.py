"""Knowledge from before Tagmate came: exports, other tools' files, and a channel's history."""

import asyncio

from tagmate.core.chat import Channel
from tagmate.importers.backfill import keep_filling
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services


def register(registry: Registry) -> None:
    joined = asyncio.Event()

    @registry.on_start
    async def start(services: Services) -> None:
        if services.leads and services.settings.tagmate_backfill_days:
            services.tasks.start(keep_filling(services, joined), "backfill")

    @registry.on_join
    async def wake(services: Services, channel_id: int, channel: Channel) -> None:
        joined.set()
