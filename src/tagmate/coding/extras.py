"""What a channel can add to its coding agent, and ask of it. Each part is imported when needed."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from tagmate.coding import definitions, keeping
from tagmate.coding.definitions import Grant, Repository, granted
from tagmate.coding.repositories import TIDY, root_of
from tagmate.coding.site import Site
from tagmate.core.checks import Check
from tagmate.models.catalog import AGENTS
from tagmate.runtime.context import Context
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.timers import Timer, set_timer

if TYPE_CHECKING:
    from tagmate.coding.confining import Confinement


class Extras:
    def __init__(self, registry: Registry, confinement: Callable[[], Awaitable["Confinement"]]):
        self._registry, self._confinement = registry, confinement
        self._root = root_of(registry.settings)
        for agent in AGENTS:
            registry.add_policy(agent, definitions.connecting(agent))
        registry.add_policy("repository", definitions.Repositories)
        registry.add_policy("grant", definitions.Grants)
        registry.job(TIDY)(self._look_at_worktree)
        registry.eraser(self._erase)
        registry.sweeper(self._sweep)
        registry.doctor(self._checks)

    @asynccontextmanager
    async def furnish(self, ctx: Context, site: Site) -> AsyncIterator[None]:
        for grant in granted(Grant, ctx.config, ctx.channel).values():
            from tagmate.coding import grants

            await asyncio.to_thread(grants.furnish, self._registry, site, grant)
        if not granted(Repository, ctx.config, ctx.channel):
            yield
            return
        from tagmate.coding.repositories.working import furnished

        async with furnished(ctx, site, await self._confinement()):
            yield

    def _look_at_worktree(self, tx: Tx, services: Services, timer: Timer) -> None:
        """The timer rings daily until the worktree is gone."""
        folder = self._root / str(timer.channel_id) / timer.key

        async def tidy() -> None:
            from tagmate.coding.repositories import upkeep
            from tagmate.coding.repositories.worktree import Worktree

            worktree = Worktree(self._registry, await self._confinement(), folder)
            await upkeep.tidy(services, timer.channel_id, worktree, now=False)

        if (folder / "trees").exists():
            set_timer(tx, Timer(timer.job, timer.channel_id, timer.key, time.time() + 86400))
            tx.then(lambda: services.tasks.start(tidy(), "tidy a worktree"))

    def _erase(self, tx: Tx, services: Services, gone: Erasure) -> None:
        """Code is the team's work, not a copy of its chat, so it goes only with the channel."""
        folder = self._root / str(gone.channel_id)
        if gone.whole and gone.cause == "forget" and folder.exists():
            folder.rename(self._root / f"erased-{time.time_ns()}")

    async def _sweep(self, services: Services, channel_id: int, echo: Echo) -> None:
        await asyncio.to_thread(lambda: keeping.remove(*self._root.glob("erased-*")))

    async def _checks(self) -> list[Check]:
        from tagmate.coding.survey import check_all

        return await check_all(self._registry, self._confinement)
