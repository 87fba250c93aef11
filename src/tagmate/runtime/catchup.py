"""A platform's inbox, and the cursor that says how far everything has been heard."""

import asyncio
import contextlib
import time

import structlog
from sqlalchemy import select, update

from tagmate.core.chat import Channel, Event, Place
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.news import SETUP
from tagmate.core.platform import Platform
from tagmate.runtime.intake import Intake
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels
from tagmate.store.database import Tx, upsert
from tagmate.store.messages import active_threads
from tagmate.store.schema import cursors

log = structlog.get_logger()

_SAVE_EVERY = 60
_OVERLAP = 300  # Covers a socket that died unnoticed, late events, and clocks that differ.
_THREAD_DAYS = 7


class PlatformInbox:
    """The cursor moves only while the socket is up and no catch-up is owed."""

    def __init__(self, services: Services, intake: Intake, platform: Platform) -> None:
        self._services, self._intake, self._platform = services, intake, platform
        self._owed = asyncio.Event()
        self._connected = False
        self.has_connected = asyncio.Event()
        self.problem = ""  # Why it has given up, such as a revoked token.

    async def receive(self, event: Event) -> None:
        await self._intake.receive(event, overlapping=self._platform.limits.overlapping)

    def connected(self) -> None:
        log.info("connected", platform=self._platform.name)
        self._connected = True
        self.has_connected.set()
        self._services.news.publish(SETUP)
        self._owed.set()

    def disconnected(self) -> None:
        self._connected = False
        self._services.news.publish(SETUP)

    @property
    def name(self) -> str:
        return self._platform.name

    @property
    def is_connected(self) -> bool:
        return self._connected

    def missed(self) -> None:
        self._owed.set()

    async def welcomes(self, channel: Channel) -> bool:
        return await self._intake.welcomes(channel)

    async def listen(self) -> None:
        first_start, heard_until = await self._services.db.write(_open, self._platform.name)
        keeper = asyncio.create_task(self._keep_up(first_start, heard_until))
        try:
            await self._keep_listening()
        finally:
            keeper.cancel()

    async def _keep_listening(self) -> None:
        """A fault in an adapter must not leave its platform deaf until the next restart."""
        pause = 1
        while True:
            try:
                return await self._platform.listen(self)
            except ConfigError as error:
                self.problem = str(error)
                self.disconnected()
                raise
            except Exception as error:
                log.error("listening starts again", platform=self._platform.name, exc_info=error)
            self.disconnected()
            await asyncio.sleep(pause)
            pause = min(pause * 2, 300)

    async def _keep_up(self, first_start: float, heard_until: float) -> None:
        pause = 1
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._owed.wait(), _SAVE_EVERY)
            now, owed = time.time(), self._owed.is_set()
            self._owed.clear()
            # A clock that leaps means that the machine slept, whatever the socket believes.
            owed |= self._connected and now - heard_until > _OVERLAP
            try:
                if owed:
                    await self._catch_up(max(first_start, heard_until - _OVERLAP), first_start)
                if self._connected and not self._owed.is_set():
                    await self._services.db.write(_save, self._platform.name, now)
                    heard_until, pause = now, 1
            except Exception as error:
                trace = None if isinstance(error, TagmateError) else error
                log.warning("catching up will be retried", cause=str(error), exc_info=trace)
                self._owed.set()
            if self._owed.is_set():
                await asyncio.sleep(pause)
                pause = min(pause * 2, 60)

    async def _catch_up(self, since: float, first_start: float) -> None:
        threads = await self._services.db.read(_threads, self._platform.name, since)
        restored_at = await self._services.db.read(_restored_at, self._platform.name)
        async for event in self._platform.catch_up(since, threads):
            await self._intake.receive(event, not_before=max(first_start, restored_at))


def _open(tx: Tx, platform: str) -> tuple[float, float]:
    first = {"platform": platform, "first_start": time.time(), "heard_until": time.time()}
    tx.run(upsert(cursors).on_conflict_do_nothing(), first)
    row = tx.one(select(cursors).where(cursors.c.platform == platform))
    return row.first_start, row.heard_until


def _restored_at(tx: Tx, platform: str) -> float:
    return float(tx.one(select(cursors.c.restored_at).where(cursors.c.platform == platform))[0])


def _save(tx: Tx, platform: str, heard_until: float) -> None:
    tx.run(update(cursors).where(cursors.c.platform == platform).values(heard_until=heard_until))


def _threads(tx: Tx, platform: str, since: float) -> list[Place]:
    joined = {n: c for n, c in all_channels(tx).items() if c.platform == platform and c.joined}
    found = [
        (row.at, Place(channel, row.thread))
        for channel_id, channel in joined.items()
        for row in active_threads(tx, channel_id, since - _THREAD_DAYS * 86400)
    ]
    direct = [Place(channel) for channel in joined.values() if channel.kind == "dm"]
    return [place for _, place in sorted(found, key=lambda pair: -pair[0])] + direct
