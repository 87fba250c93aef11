"""One channel's connection to one server. A single task opens it, watches it and closes it."""

import asyncio
import contextlib
import importlib
import random
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import structlog

from tagmate.core.errors import ConfigError, ToolError
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Arguments, Output
from tagmate.tools.connectors import catalog, results
from tagmate.tools.connectors.catalog import Call, Catalog, Remote
from tagmate.tools.connectors.failures import Down, Lost
from tagmate.tools.connectors.schemas import Json
from tagmate.tools.connectors.servers import Offer

if TYPE_CHECKING:
    from tagmate.tools.connectors.session import Session

log = structlog.get_logger()

HOLD_SECONDS = 3.0  # The longest that a server can delay a reply which may not need it.
PATIENCE, _MOST_PATIENCE = 5.0, 30.0
IDLE_SECONDS = 600.0
CHECK_SECONDS = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0
_UNKNOWN = (
    "Its outcome is unknown: it may or may not have taken effect. "
    "Don't repeat it without checking, and tell the user."
)


async def load_sdk() -> None:
    await asyncio.to_thread(importlib.import_module, "tagmate.tools.connectors.session")


class Link:
    def __init__(self, offer: Offer, folder: str, registry: Registry, call: Call) -> None:
        self.offer, self.name = offer, offer.server.name
        self._folder, self._registry, self._call = folder, registry, call
        self.catalog: Catalog | None = None  # It outlasts the connection.
        self.problem: Down | None = None
        self.hold_until = 0.0
        self.task: asyncio.Task[None] | None = None
        # How long a call waits for a connection. Until a command has started once, it may be slow.
        self.patience = _MOST_PATIENCE if offer.server.command else PATIENCE
        self._session: Session | None = None
        self._listed: list[Json] | None = None
        self._abandon: Callable[[], None] | None = None
        self._wake = asyncio.Event()
        self._settled = asyncio.Event()  # No attempt to connect is under way.
        self._wanted_at = self._tried_at = 0.0
        self._calls = 0
        self._retired = False

    @property
    def status(self) -> str:
        """Why it is unavailable, or "" if it is not."""
        return str(self.problem or ("" if self.catalog else "it is still starting"))

    def want(self) -> None:
        """Connect in the background, and stay connected for a while."""
        now = self._wanted_at = monotonic()
        if self._retired:
            return
        if not self.task or self.task.done():
            if self.status and not (self.problem and self.problem.slow):
                self.hold_until = now + HOLD_SECONDS
            self._settled.clear()
            self.task = asyncio.create_task(self._own(), name=f"mcp {self.name}")
        elif self.problem and now - self._tried_at > 2:
            self._wake.set()

    async def ready(self, seconds: float) -> "Session | None":
        """Try now, whatever the back-off says."""
        self.want()
        if not self._live and not self._retired:
            if self.problem:
                seconds = 0 if self.problem.slow else seconds
            self._settled.clear()
            self._wake.set()
            if not await self.settled(seconds) and seconds:  # Nobody else need wait for it too.
                self.problem = Down("it doesn't answer", slow=True)
        return self._live

    async def settled(self, seconds: float) -> bool:
        return await _wait(self._settled, seconds)

    def retire(self, *, now: bool = False) -> None:
        """Close for good, but unless `now`, only once the calls under way have ended."""
        self._retired = True
        self._wake.set()
        if self._abandon and (not self._session or (now and self._calls)):
            self._abandon()

    async def call(self, remote: Remote, arguments: Arguments) -> Output:
        self._calls += 1
        try:
            result = await self._send(remote, dict(arguments))
        except TimeoutError:
            seconds = self.offer.server.timeout_seconds
            late = f"{self.name} did not answer in {seconds:g} seconds."
            raise ToolError(late if remote.read_only else f"{late} {_UNKNOWN}") from None
        finally:
            self._calls -= 1
            self._wanted_at = monotonic()
            if self._retired:
                self._wake.set()
        return await asyncio.to_thread(results.translate, result, self._registry.clean)

    async def _send(self, remote: Remote, arguments: Json) -> Json:
        reason = "it doesn't answer"
        for _ in range(3):
            session = await self.ready(self.patience)
            if session is None or self.catalog is None:
                reason = self.status or reason
                break
            if self.catalog.remotes.get(remote.name) != remote:
                raise ToolError(f"Not made: {self.name} has changed or removed this tool.")
            try:
                await session.check_pulse()
                return await session.call(remote.name, arguments)
            except Down as down:
                self._fail(down)
            except Lost as lost:
                reason = str(lost)
                if lost.sent and not remote.read_only:
                    raise ToolError(f"{self.name} failed mid-call: {lost}. {_UNKNOWN}") from None
        raise ToolError(f"{self.name} is unavailable: {reason}. Nothing was changed.")

    @property
    def _live(self) -> "Session | None":
        return self._session if self._session and not self._session.ended else None

    @property
    def _needed(self) -> bool:
        recently = monotonic() - self._wanted_at < IDLE_SECONDS
        return bool(self._calls and self._live) or (recently and not self._retired)

    async def _own(self) -> None:
        await load_sdk()
        setbacks = refusals = 0
        while self._needed:
            began = monotonic()
            self._settled.clear()
            try:
                await self._connect(refusals)
                refusals = 0
            except Exception as error:
                refusals += 1
                hung = isinstance(error, Down) and error.slow
                if refusals == 1 and self.offer.server.command and not hung:
                    continue  # It has not failed until the older protocol was tried too.
                self._fail(error)
                self._wake.clear()
                self._settled.set()
            self._tried_at = monotonic()
            setbacks = 0 if self._tried_at - began > 10 and not refusals else setbacks + 1
            # A cleared `_settled` means that a call is waiting.
            if setbacks > 1 and self._needed and self._settled.is_set():
                pause = min(_FIRST_PAUSE * 2 ** min(setbacks - 2, 10), _LONGEST_PAUSE)
                self._wake.clear()
                await _wait(self._wake, pause * random.uniform(0.8, 1))
        self._settled.set()

    async def _connect(self, retries: int) -> None:
        """Returns once a session that worked is over. Raises if none could be opened."""
        import anyio

        from tagmate.tools.connectors.session import Session

        folder = self._registry.settings.data_dir / "connectors/work" / self._folder / self.name
        session = Session(self.offer, self._registry, folder, self._wake.set)
        scope = anyio.CancelScope()
        self._abandon = scope.cancel
        worked, began = False, monotonic()
        try:
            async with session.open(retries, scope):
                await self._list(session)
                if self.problem:
                    log.info("a connector is back", server=self.name, channel=self._folder)
                self._session, self.problem, worked = session, None, True
                self.patience = min(PATIENCE + monotonic() - began, _MOST_PATIENCE)
                self._settled.set()
                try:
                    await self._watch(session)
                finally:
                    self._session = None
        except Down as down:
            if not worked:
                raise
            if down.slow:
                self._fail(down)

    async def _watch(self, session: "Session") -> None:
        """Listing the tools again also shows that the server is alive."""
        while self._needed and not session.ended:
            if session.in_doubt:
                await self._list(session)
                continue
            self._wake.clear()
            woken = await _wait(self._wake, min(CHECK_SECONDS, IDLE_SECONDS))
            # A server that is busy with a call may be unable to answer anything else.
            session.in_doubt |= not woken and not self._calls

    async def _list(self, session: "Session") -> None:
        try:
            listed = await session.tools()
        except TimeoutError:
            if self._calls and session is self._session:
                return
            raise
        if listed != self._listed:
            build = partial(catalog.build, self.offer.server, listed, self._call)
            self.catalog = await asyncio.to_thread(build, self._registry.clean)
            self._listed = listed

    def _fail(self, error: Exception) -> None:
        if isinstance(error, ConfigError):
            error = Down(str(error))
        if not isinstance(error, Down):
            self._registry.report(f"mcp {self.name}", error)
            error = Down(f"connecting broke with {type(error).__name__}")
        if str(error) != str(self.problem) and not self._retired:
            where = {"server": self.name, "channel": self._folder}
            log.warning("a connector is unavailable", **where, cause=str(error), said=error.detail)
        self.problem = error


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await event.wait()  # It may have been cleared again since.
    return event.is_set()
