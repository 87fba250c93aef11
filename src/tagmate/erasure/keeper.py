"""The server's background work: sweeps, retention, and erasures that a crash cut short."""

import asyncio
import contextlib
import time

import structlog
from sqlalchemy import select

from tagmate.core.errors import TagmateError
from tagmate.erasure import applying, retention, sweeping
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.recovery import has_company
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.migrate import COPY_SECONDS, drop_copies
from tagmate.store.schema import runs

log = structlog.get_logger()

GATHER = 1.0  # Deletions often come several at once.
LOOK_EVERY, EXPIRE_EVERY = 20, 3600
QUIET, DAY = 300, 86400
_REST = 100  # Compacting takes at most one part in so many of the time.
_LAST_RUN = select(runs.c.ended_at).order_by(runs.c.id.desc()).limit(1)
_RUNNING = select(runs.c.id).where(runs.c.state == "running").limit(1)


class Keeper:
    def __init__(self) -> None:
        self._news = asyncio.Event()
        self._expired_at = self._compacted_at = self._rest_until = 0.0
        self._reported: set[str] = set()

    def notice(self, tx: Tx, services: Services, gone: Erasure) -> None:
        if not gone.edited:
            tx.then(self._news.set)

    async def start(self, services: Services) -> None:
        if services.leads:
            services.tasks.start(self._keep(services), "erasure")

    async def _keep(self, services: Services) -> None:
        while True:
            await asyncio.sleep(GATHER)
            self._news.clear()
            try:
                problems = await self.look(services, time.time())
            except Exception as error:
                trace = None if isinstance(error, TagmateError) else error
                log.warning("erasing will be retried", cause=str(error), exc_info=trace)
            else:
                for problem in set(problems) - self._reported - {sweeping.AT_WORK}:
                    log.warning("an erasure is not finished", cause=problem)
                self._reported = set(problems)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), LOOK_EVERY)

    async def look(self, services: Services, now: float) -> list[str]:
        """Do what is due. Returns what stands in the way of the rest."""
        problems: list[str] = []
        owed = await services.db.read(applying.owed)
        if owed and has_company(services):  # `tagmate forget` is at work, and will sweep.
            owed = [row for row in owed if row.until < now - EXPIRE_EVERY]
        for tombstone in owed:
            try:
                await applying.apply(services, tombstone)
            except TagmateError as error:
                problems.append(str(error))
        if now >= self._expired_at + EXPIRE_EVERY:
            drop_copies(services.settings.database, now - COPY_SECONDS)
            problems += (await retention.expire(services, now))[1]
            self._expired_at = now
        problems += await sweeping.sweep(services)
        if await self._should_compact(services, now):
            began = time.monotonic()
            try:
                problems += await sweeping.compact(services)
            finally:
                self._compacted_at = now
                self._rest_until = now + (time.monotonic() - began) * _REST
        return problems

    async def _should_compact(self, services: Services, now: float) -> bool:
        """A large database holds replies up for seconds, so it waits for a quiet time."""
        since = await services.db.read(sweeping.compaction_owed_since)
        if since is None or now < self._rest_until:
            return False
        if await sweeping.is_small(services):
            return True
        rested = now > self._compacted_at + DAY
        return rested and (now > since + DAY or await services.db.read(_is_quiet, now))


def _is_quiet(tx: Tx, now: float) -> bool:
    last = tx.one(_LAST_RUN)
    return not tx.one(_RUNNING) and not (last and (last.ended_at or 0) > now - QUIET)
