"""One process's part in a cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from temporalio.client import Client

from tagmate.config.settings import Settings
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.news import News, Subscription
from tagmate.core.platform import Remembered, Remembers
from tagmate.core.tasks import Tasks
from tagmate.delivery import relay
from tagmate.platforms.local.platform import Shown
from tagmate.runtime.board import Board
from tagmate.runtime.cluster.engine import Temporal, connect
from tagmate.runtime.cluster.volume import Volume
from tagmate.runtime.cluster.worker import Advancer
from tagmate.runtime.services import Services
from tagmate.store.bus import Bus
from tagmate.store.database import Database, Tx

_SHOWN = TypeAdapter(tuple[str, str, Shown])
_NEWS_EVERY = 0.25
_ONE_VOLUME = "Mount one volume as DATA_DIR for every Tagmate process."


class Member:
    def __init__(self, settings: Settings, db: Database, client: Client, role: str) -> None:
        self.bus = Bus(db, settings.database_url or "")
        self.engine = Temporal(client, settings.temporal_task_queue, self.bus)
        self._role, self._volume = role, Volume(self.bus, settings.data_dir, role)
        self.relay = partial(relay.Relay, bus=self.bus)
        self._tasks = Tasks()
        self.vital: list[asyncio.Task[None]] = []

    @classmethod
    async def of(cls, settings: Settings, db: Database, role: str) -> "Member":
        member = cls(settings, db, await connect(settings), role)
        await member.engine.count_workers()  # A wrong namespace or key shows now.
        return member

    @contextlib.asynccontextmanager
    async def joined(self, services: Services, board: Board) -> AsyncIterator[None]:
        advancer = Advancer(services, self.bus) if self._role == "worker" else None
        if services.leads:
            relay.receive(self.bus, services.outbox)
            board.pass_on = partial(self.bus.send, "shown")
        if self._role == "web":
            self.bus.handlers["shown"] = lambda tx, body: tx.then(
                board.show, *_SHOWN.validate_python(body)
            )
        if self._role in ("web", "gateway"):  # Without a role, the gateway serves the console.
            self.bus.handlers["news"] = lambda tx, topics: tx.then(_deliver, services.news, topics)
        self._forget_together(services)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.listening())
            services.news.outgoing = Subscription()
            self._start(self._pass_on(services.news.outgoing))
            if services.leads:
                self._start(self.engine.sweep(services.db))
            elif (volume := await self.check_volume()).status == "fail":
                # Without the channels' files it would know none of their rules or limits.
                raise ConfigError(f"{volume.detail} {volume.fix}")
            if advancer:
                await stack.enter_async_context(advancer.working(self.engine))
            yield

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        await self.bus.open()
        self._start(self.bus.listen())
        try:
            yield
        finally:
            await self._tasks.drain(0)

    def _forget_together(self, services: Services) -> None:
        """Only the gateway hears that a guest has joined, but a worker decides what they see."""
        caches: dict[str, Remembered] = {
            f"{platform.name} {name}": cache
            for platform in services.registry.platforms.values()
            if isinstance(platform, Remembers)
            for name, cache in platform.caches.items()
        }

        def tell(name: str, key: str | None) -> None:
            self.bus.send("forget", (name, key))

        def hear(tx: Tx, body: Any) -> None:
            name, key = body
            if cache := caches.get(name):
                tx.then(cache.clear if key is None else partial(cache.forget, key))

        if services.leads:
            for name, cache in caches.items():
                cache.on_forget = partial(tell, name)
        else:
            self.bus.handlers["forget"] = hear

    async def _pass_on(self, news: Subscription) -> None:
        while True:
            self.bus.send("news", list(await news.next()))
            await asyncio.sleep(_NEWS_EVERY)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self.vital.append(self._tasks.start(work, "cluster"))

    async def check_volume(self) -> Check:
        name, answers = "Shared volume", await self._volume.probe()
        if apart := sorted(who for who, shared in answers if not shared):
            detail = f"This DATA_DIR is not that of: {', '.join(apart)}."
            return Check(name, "fail", detail, _ONE_VOLUME)
        if not answers:
            return Check(name, "warn", "Not checked, since no server is running.")
        return Check(name, "ok", f"Seen by: {', '.join(sorted(who for who, _ in answers))}.")


def _deliver(news: News, topics: list[str]) -> None:
    for topic in topics:
        news.deliver(topic)


async def examine(settings: Settings) -> list[Check]:
    """For `tagmate doctor`."""
    db = Database(settings.store)
    try:
        member = await Member.of(settings, db, "doctor")
        workers = await member.engine.count_workers()
        async with member.listening():
            volume = await member.check_volume()
    except TagmateError as error:
        return [Check("Temporal", "fail", str(error), "Check the TEMPORAL_ settings.")]
    finally:
        await db.close()
    if not workers:
        fix = "Start one: tagmate serve --role worker"
        return [Check("Temporal", "warn", "It answers, but has no worker.", fix), volume]
    return [Check("Temporal", "ok", f"It answers. Workers seen lately: {workers}."), volume]
