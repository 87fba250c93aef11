"""Making messages stand on a platform exactly once, whatever goes wrong on the way."""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

import structlog

from tagmate.core.errors import BadMarkup, MessageGone, RateLimited, Unclear
from tagmate.core.platform import Limits, Platform, Post
from tagmate.delivery import parcels
from tagmate.delivery.pace import Pace
from tagmate.delivery.parcels import GIVE_UP_AFTER, Address, Standing
from tagmate.delivery.split import split_measured
from tagmate.store.database import Database

log = structlog.get_logger()
T = TypeVar("T")

_CLOCK_SKEW = 300
FIRST_PAUSE = 1.0


class Sender:
    """The messages under one key: the first part, which may begin as a draft, and any more."""

    def __init__(
        self,
        db: Database,
        platform: Platform,
        pace: Pace,
        address: Address,
        standing: Standing,
        ready: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self.platform, self.pace, self.address = platform, pace, address
        self.sent = list(standing.sent)
        self._db, self._since, self._certain = db, standing.since, standing.certain
        self._ready = ready

    def key(self, part: int) -> str:
        return f"{self.address.key}.{part}"

    async def look(self) -> None:
        """After an unclear send, find out what is there before anything is sent again."""
        while not self._certain:
            key, since = self.key(len(self.sent)), self._since - _CLOCK_SKEW
            found = await self.platform.find_sent(self.address.place, key, since)
            if found and found not in self.sent:
                self.sent.append(found)
            else:
                self._certain = True
        if self._ready:
            await self._ready()

    async def add(self, send: Callable[[str], Awaitable[str]], *, note: bool = True) -> None:
        """Create the next part with `send(key)`."""
        try:
            self.sent.append(await send(self.key(len(self.sent))))
        except Unclear:
            self._certain = False
            raise
        if note:
            await self._db.write(parcels.note_sent, self.address.key, tuple(self.sent))

    async def put(self, part: int, post: Post, *, last: bool) -> None:
        """Make a part read as `post`, however long that takes."""
        try:
            await self.insist(lambda: self._put(part, post, last))
        except BadMarkup:
            await self.insist(lambda: self._put(part, replace(post, plain=True), last))

    async def _put(self, part: int, post: Post, last: bool) -> None:
        place = self.address.place
        self.pace.used(place.channel)
        if part >= len(self.sent):
            await self.look()
        if part < len(self.sent):
            self.pace.spent("edit")
            try:
                return await self.platform.edit(place, self.sent[part], post, self.key(part))
            except MessageGone:  # Someone deleted the draft; the answer is still owed.
                del self.sent[part:]
        self.pace.sent(place.channel.id)
        return await self.add(lambda key: self.platform.send(place, post, key), note=not last)

    async def keep_only(self, parts: int) -> None:
        await self.insist(self.look)
        while len(self.sent) > parts:
            with contextlib.suppress(MessageGone):
                await self.insist(lambda: self.platform.delete(self.address.place, self.sent[-1]))
            self.sent.pop()

    async def insist(self, call: Callable[[], Awaitable[T]], patience: float = GIVE_UP_AFTER) -> T:
        """Repeat a call through rate limits and outages."""
        deadline, backoff = time.monotonic() + patience, FIRST_PAUSE
        while True:
            try:
                if self._ready:
                    await self._ready()
                return await call()
            except RateLimited as error:
                self.pace.pause("edit", error.retry_after, self.address.place.channel)
                wait = error.retry_after
            except Unclear as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("delivery will be retried", key=self.address.key, cause=str(error))
                wait, backoff = backoff, min(backoff * 2, 60)
            await asyncio.sleep(wait * random.uniform(1, 1.2))


async def parts_of(post: Post, limits: Limits) -> list[Post]:
    """The footer and the buttons go on the last part."""
    if limits.measure(post.text) <= limits.text:
        return [post]
    pieces = await asyncio.to_thread(split_measured, post.text, limits.text, limits.measure)
    *first, last = pieces or [""]
    return [*(Post(text, state=post.state) for text in first), replace(post, text=last)]
