"""Staying within the limits that Discord announces. It blocks those who keep hitting them."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from tagmate.core.errors import RateLimited
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import seconds

PER_SECOND = 45  # Of the 50 that a bot may make in all; the rest absorbs jitter.


@dataclass(slots=True)
class _Bucket:
    size: float
    left: float
    window: float
    resets_at: float


class Rates:
    def __init__(self) -> None:
        self._buckets: Recent[str, _Bucket] = Recent()
        self._slots: deque[float] = deque(maxlen=PER_SECOND)
        self._paused_until = 0.0

    async def take(self, route: str) -> None:
        """Wait for a place within the overall rate. A route that is used up raises instead."""
        now = time.monotonic()
        if now < self._paused_until:
            raise RateLimited(self._paused_until - now)
        if bucket := self._buckets.get(route):
            if now >= bucket.resets_at:
                bucket.left, bucket.resets_at = bucket.size, now + bucket.window
            if bucket.left < 1:
                raise RateLimited(bucket.resets_at - now)
            bucket.left -= 1
        slot = max(now, self._slots[0] + 1) if len(self._slots) == PER_SECOND else now
        self._slots.append(slot)
        if slot > now:
            await asyncio.sleep(slot - now)

    def learn(self, route: str, headers: Mapping[str, str]) -> None:
        size, left, wait = (
            seconds(headers.get(f"X-RateLimit-{name}"))
            for name in ("Limit", "Remaining", "Reset-After")
        )
        if size:
            if known := self._buckets.get(route):  # It counts requests that are still under way.
                left = min(left, known.left)
            window = max(wait, known.window if known else 0)
            self._buckets[route] = _Bucket(size, left, window, time.monotonic() + wait)

    def refused(self, route: str, wait: float, *, everywhere: bool) -> None:
        until = time.monotonic() + wait
        if everywhere:
            self._paused_until = until
        else:
            bucket = self._buckets.setdefault(route, _Bucket(1, 0, 0, until))
            bucket.left, bucket.resets_at = 0, until
