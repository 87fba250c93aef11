"""The embedded engine: asyncio tasks in one process, with channels taking turns."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from tagmate.core.tasks import Tasks

log = structlog.get_logger()

_RETRY_AFTER = 3


class Embedded:
    def __init__(self, advance: Callable[[int], Awaitable[None]], places: int) -> None:
        self._advance, self._places = advance, places
        self._ready: dict[int, deque[int]] = {}  # By channel, in the order of their turns.
        self._queued: set[int] = set()
        self._active: dict[int, asyncio.Task[None]] = {}
        self._load: Counter[int] = Counter()
        self._again: dict[int, bool] = {}  # Woken while active, and whether urgently.
        self._timers: dict[int, tuple[float, asyncio.TimerHandle]] = {}
        self._tasks = Tasks()
        self._draining = False

    def wake(
        self, channel_id: int, conversation_id: int, at: float | None = None, urgent: bool = False
    ) -> None:
        if self._draining:
            return
        if at is not None:
            self._set_timer(channel_id, conversation_id, at)
        elif conversation_id in self._active:
            self._again[conversation_id] = urgent
        elif conversation_id in self._queued:
            pass
        elif urgent or len(self._active) < self._places:
            self._start(channel_id, conversation_id)
        else:
            self._queued.add(conversation_id)
            self._ready.setdefault(channel_id, deque()).append(conversation_id)

    def cancel(self, conversation_id: int) -> None:
        if task := self._active.get(conversation_id):
            task.cancel()

    async def drain(self, seconds: float) -> None:
        """Start nothing new. What does not finish in time is resumed at the next start."""
        self._draining = True
        for _, timer in self._timers.values():
            timer.cancel()
        await self._tasks.drain(seconds)

    def _set_timer(self, channel_id: int, conversation_id: int, at: float) -> None:
        """The earliest wins: advancing sets the later one again."""
        if known := self._timers.get(conversation_id):
            if known[0] <= at:
                return
            known[1].cancel()

        def ring() -> None:
            del self._timers[conversation_id]
            self.wake(channel_id, conversation_id)

        timer = asyncio.get_running_loop().call_later(max(at - time.time(), 0.001), ring)
        self._timers[conversation_id] = at, timer

    def _start(self, channel_id: int, conversation_id: int) -> None:
        task = self._tasks.start(self._attempt(channel_id, conversation_id), "advance")
        self._active[conversation_id] = task
        self._load[channel_id] += 1
        task.add_done_callback(partial(self._ended, channel_id, conversation_id))

    async def _attempt(self, channel_id: int, conversation_id: int) -> None:
        try:
            await self._advance(conversation_id)
        except Exception as error:
            log.error("a run was interrupted and will be resumed", exc_info=error)
            self.wake(channel_id, conversation_id, time.time() + _RETRY_AFTER)

    def _ended(self, channel_id: int, conversation_id: int, _: object) -> None:
        del self._active[conversation_id]
        self._load[channel_id] -= 1
        if self._ready and not self._draining and len(self._active) < self._places:
            self._start_next()
        if conversation_id in self._again:
            self.wake(channel_id, conversation_id, urgent=self._again.pop(conversation_id))

    def _start_next(self) -> None:
        """The channel with the fewest runs going gets the place, then goes to the back."""
        channel_id = min(self._ready, key=self._load.__getitem__)
        waiting = self._ready.pop(channel_id)
        conversation_id = waiting.popleft()
        if waiting:
            self._ready[channel_id] = waiting
        self._queued.remove(conversation_id)
        self._start(channel_id, conversation_id)
