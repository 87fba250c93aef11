"""What adapters share whose events arrive as requests to the public listener."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

import structlog

from tagmate.core.errors import ConfigError, PlatformError
from tagmate.core.http import Reply
from tagmate.core.platform import Inbox

log = structlog.get_logger()

NOT_SERVED = Reply(503, "This platform is not being served.")
NOT_STORED = Reply(503, "This could not be stored. Send it again.")
_START_SECONDS = 2
_LOG_EVERY = 10


class Hosting:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._inbox: Inbox | None = None
        self._started, self._reachable = asyncio.Event(), asyncio.Event()
        self._fatal: asyncio.Queue[ConfigError] = asyncio.Queue()
        self._quiet_until: dict[str, float] = {}

    def reachable(self) -> None:
        self._reachable.set()

    async def listen(self, inbox: Inbox, sign_in: Callable[[], Awaitable[object]]) -> None:
        """Until cancelled. The catch-up waits for the port, or it would leave a gap after it."""
        self._inbox = inbox
        self._started.set()
        try:
            try:
                await sign_in()
            except PlatformError as error:  # Each request tries again.
                log.warning("signing in failed", platform=self._platform, cause=str(error))
            await self._reachable.wait()
            inbox.connected()
            raise await self._fatal.get()
        finally:
            self._inbox = None
            inbox.disconnected()

    def give_up(self, error: ConfigError) -> None:
        """Make `listen` raise this."""
        self._fatal.put_nowait(error)

    async def inbox(self) -> Inbox | None:
        """None unless it is listening. The port may open a moment before that."""
        if not self._started.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._started.wait(), _START_SECONDS)
        return self._inbox

    def refuse(self, status: int, reason: str) -> Reply:
        """Only the log gets the reason, and not every time, since anyone can cause one."""
        if time.monotonic() >= self._quiet_until.get(reason, 0):
            self._quiet_until[reason] = time.monotonic() + _LOG_EVERY
            log.warning("a request was refused", platform=self._platform, cause=reason)
        return Reply(status, "This request is not accepted.")
