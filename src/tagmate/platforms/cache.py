"""Look-ups on a platform, remembered for a few minutes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from tagmate.core.errors import RateLimited, Unclear

T = TypeVar("T")

FRESH_SECONDS = 300
RETRY_SECONDS = 15
MOST_ENTRIES = 50_000


class Cache(Generic[T]):
    """One look-up at a time for each key. While the platform is unwell, the last answer stands."""

    def __init__(self, fetch: Callable[[str], Awaitable[T]], fresh: float = 0) -> None:
        self._fetch, self._fresh = fetch, fresh
        self._entries: dict[str, tuple[float, T]] = {}
        self._flights: dict[str, asyncio.Task[T]] = {}
        self.on_forget: Callable[[str | None], None] = lambda key: None

    async def get(self, key: str) -> T:
        if self.is_fresh(key):
            return self._entries[key][1]
        if key not in self._flights:
            flight = self._flights[key] = asyncio.create_task(self._refresh(key))
            # Every caller may have been cancelled by the time it fails.
            flight.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._flights[key])

    def is_fresh(self, key: str) -> bool:
        return key in self._entries and self._entries[key][0] > time.monotonic()

    def put(self, key: str, value: T, seconds: float | None = None) -> None:
        self._entries.pop(key, None)
        self._entries[key] = (time.monotonic() + (seconds or self._fresh or FRESH_SECONDS), value)
        if len(self._entries) > MOST_ENTRIES:
            del self._entries[next(iter(self._entries))]

    def forget(self, key: str) -> None:
        self._entries.pop(key, None)
        self._flights.pop(key, None)  # Its answer may predate the change.
        self.on_forget(key)

    def clear(self) -> None:
        self._entries.clear()
        self._flights.clear()
        self.on_forget(None)

    def cancel(self) -> None:
        for flight in self._flights.values():
            flight.cancel()

    async def _refresh(self, key: str) -> T:
        seconds = None
        try:
            value = await self._fetch(key)
        except (RateLimited, Unclear):
            if key not in self._entries:
                raise
            value, seconds = self._entries[key][1], RETRY_SECONDS
        finally:
            if current := self._flights.get(key) is asyncio.current_task():
                del self._flights[key]
        if current:
            self.put(key, value, seconds)
        return value
