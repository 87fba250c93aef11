"""What needs a session of its own: hearing the bell, and holding the lock that says who serves."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

import psycopg
import structlog
from psycopg.sql import SQL, Identifier

from tagmate.core.errors import Deposed, TagmateError
from tagmate.store import postgres

log = structlog.get_logger()

Session = psycopg.AsyncConnection[Any]

_LOCK = postgres.WRITE_LOCK + 1
_LOOK_EVERY = 1
_SURE_FOR = 3  # After a look. A successor waits as long, so two never send at once.
_TERM = f"{postgres.SCHEMA}.term"


async def _open(url: str) -> Session:
    found = postgres.address(url)
    plain = found.set(drivername="postgresql").render_as_string(hide_password=False)
    return await Session.connect(plain, autocommit=True, **postgres.options(found))


async def hear(url: str, bells: Iterable[str], ring: Callable[[], None]) -> None:
    """It also rings after each connecting, since a bell may have been missed."""
    while True:
        with contextlib.suppress(psycopg.OperationalError):
            async with await _open(url) as session:
                for bell in bells:
                    await session.execute(SQL("LISTEN {}").format(Identifier(bell)))
                ring()
                async for _ in session.notifies():
                    ring()
        await asyncio.sleep(0.5)


class Lead:
    """The server ends a silent session, so a frozen holder loses the lock as a dead one does."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._session: Session | None = None
        self._locked = False
        self._term = 0
        self._sure_until = 0.0

    @contextlib.asynccontextmanager
    async def taken(self, *, wait: bool) -> AsyncIterator[None]:
        try:
            if not await self._take():
                if not wait:
                    raise TagmateError("Another Tagmate is already serving this database.")
                log.info("standing by, while another gateway serves")
                while not await self._take():  # noqa: ASYNC110
                    await asyncio.sleep(_LOOK_EVERY)
            yield
            if self._locked:
                await self._ask(f"UPDATE {_TERM} SET ended = true RETURNING 1")
        finally:
            if self._session:
                await self._session.close()

    async def keep(self) -> None:
        """Raises Deposed once another has taken over. It outlasts a restart of the server."""
        while True:
            asked = time.monotonic()
            locked = await self._lock()
            found = await self._ask(f"SELECT number FROM {_TERM}")
            if found and found[0] != self._term:
                self._locked = False
                raise Deposed("Another Tagmate has taken over this database.")
            if locked and found:
                self._sure_until = asked + _SURE_FOR
            await asyncio.sleep(_LOOK_EVERY)

    async def sure(self) -> None:
        """Returns once nobody else can be serving."""
        while time.monotonic() > self._sure_until:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def _take(self) -> bool:
        if not await self._lock() or not (before := await self._ask(f"SELECT ended FROM {_TERM}")):
            return False
        found = await self._ask(
            f"UPDATE {_TERM} SET number = number + 1, ended = false RETURNING number"
        )
        if found:
            self._term = found[0]
            await asyncio.sleep(0 if before[0] else _SURE_FOR)
        return bool(found)

    async def _lock(self) -> bool:
        if not self._locked:
            self._locked = await self._ask(f"SELECT pg_try_advisory_lock({_LOCK})") == (True,)
        return self._locked

    async def _ask(self, query: str) -> Any:
        """The first row, or None if the session has gone, and with it the lock."""
        try:
            if not self._session:
                self._session = await _open(self._url)
                limit = f"SET idle_session_timeout = '{postgres.FROZEN_SECONDS}s'"
                await self._session.execute(limit)
            return await (await self._session.execute(query)).fetchone()
        except psycopg.OperationalError:
            if self._session:
                await self._session.close()
            self._session, self._locked, self._sure_until = None, False, 0
            return None
