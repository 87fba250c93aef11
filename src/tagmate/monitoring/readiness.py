"""Whether this process can do its part just now."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from tagmate.app import App, Role
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.runtime.cluster.engine import Temporal

T = TypeVar("T")

PATIENCE = 2  # Seconds.


class Question(Generic[T]):
    """A server that is away answers late, so one question at most is left waiting for it."""

    def __init__(self, ask: Callable[[App], Awaitable[T]]) -> None:
        self._ask = ask
        self._open: asyncio.Future[T | None] | None = None

    async def answer(self, app: App) -> T | None:
        """None if it failed or is late."""
        if not self._open or self._open.done():
            self._open = asyncio.create_task(self._attempt(app))
        done, _ = await asyncio.wait([self._open], timeout=PATIENCE)
        return done.pop().result() if done else None

    async def _attempt(self, app: App) -> T | None:
        try:
            return await self._ask(app)
        except TagmateError:
            return None


class Readiness:
    def __init__(self, role: Role | None) -> None:
        self._role = role
        # A write, since the writer is what everything waits for. It changes nothing.
        self._database = Question(lambda app: app.services.db.write(lambda _: True))
        self._temporal = Question(lambda app: cast("Temporal", app.services.engine).count_workers())

    async def problem(self, app: App | None) -> str:
        if app is None:
            return "starting, standing by or stopping"
        if not await self._database.answer(app):
            return "the database does not answer"
        # A gateway goes on storing messages without Temporal, so it must keep getting them.
        if self._role == "worker" and await self._temporal.answer(app) is None:
            return "Temporal does not answer"
        # Once is enough. A platform's outage must not cut off webhooks and the console too.
        expected = app.inboxes or (app.services.leads and app.unheard)
        if expected and not any(inbox.has_connected.is_set() for inbox in app.inboxes):
            return "no chat platform has connected yet"
        return ""
