"""Waiting for something to be said, in this process or any other."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tagmate.core.tasks import Tasks
from tagmate.hub.members import newest_message
from tagmate.store.database import Database, StoreError

T = TypeVar("T")

LOOK_EVERY = 0.025


class Watch:
    """All who wait share one look at the newest message's id. With nobody waiting, it rests."""

    def __init__(self, db: Database, tasks: Tasks, every: float = LOOK_EVERY) -> None:
        self._db, self._tasks, self._every = db, tasks, every
        self._waiting: set[asyncio.Event] = set()
        self._looking: asyncio.Task[None] | None = None

    async def until(self, check: Callable[[], Awaitable[T]], seconds: float | None) -> T:
        """Calls `check` now and after new messages. Gives its first true result, or its last."""
        loop, news = asyncio.get_running_loop(), asyncio.Event()
        deadline = None if seconds is None else loop.time() + seconds
        self._waiting.add(news)
        try:
            while not (found := await check()) and (deadline is None or loop.time() < deadline):
                if not self._looking or self._looking.done():
                    self._looking = self._tasks.start(self._look(), "hub watch")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await news.wait()
                news.clear()
            return found
        finally:
            self._waiting.remove(news)

    async def _look(self) -> None:
        seen = None  # So the first look wakes them, for what came since they checked.
        while self._waiting:
            with contextlib.suppress(StoreError):  # Their own checks will report it.
                if (newest := await self._db.read(newest_message)) != seen:
                    seen = newest
                    for news in self._waiting:
                        news.set()
            await asyncio.sleep(self._every)
