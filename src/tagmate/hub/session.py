"""The hub in one process, a client's connection to it, and one tool call."""

import asyncio
import contextlib
import os
import secrets
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from filelock import FileLock

from tagmate.config.settings import Settings, load_settings, prepare_data_dir
from tagmate.core.errors import TagmateError
from tagmate.core.secrets import Redactor, cleaned
from tagmate.core.tasks import Tasks
from tagmate.hub import registering, rules
from tagmate.hub.agents import Caller, identify
from tagmate.hub.projects import Project
from tagmate.hub.registering import Folders
from tagmate.hub.waiting import Watch
from tagmate.store.database import Database, Tx
from tagmate.store.migrate import migrate

if TYPE_CHECKING:
    from tagmate.hub.searching import Finder
    from tagmate.runtime.services import Services

P = ParamSpec("P")
T = TypeVar("T")

_INHERITED = ("TAGMATE_", "HF_")


def hub_settings(
    env_file: Path | None = None,
    data_dir: Path | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """A project's shell has the project's own DATABASE_URL, so only names like ours count."""
    env = {name: value for name, value in environ.items() if name.startswith(_INHERITED)}
    inherited = Path(environ.get("DATA_DIR", "")).expanduser()
    if data_dir or inherited.is_absolute():  # A relative one would be inside the project.
        env["DATA_DIR"] = str(data_dir or inherited)
    if url := env.get("TAGMATE_DATABASE_URL"):
        env["DATABASE_URL"] = url
    return load_settings(env_file, env)


class Hub:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        redact: Redactor,
        services: "Services | None" = None,
    ) -> None:
        self.settings, self.db, self.redact = settings, db, redact
        self.services = services  # Only inside a whole Tagmate.
        self.clean = partial(cleaned, redact)
        self.tasks = services.tasks if services else Tasks()
        self.watch = Watch(db, self.tasks)
        self._rules_file = settings.data_dir / rules.FILE
        self._rules: tuple[object, rules.Rules] | None = None
        self._sent: defaultdict[object, deque[float]] = defaultdict(deque)

    @property
    def rules(self) -> rules.Rules:
        """Read again whenever the file changes."""
        stamp = None
        with contextlib.suppress(OSError):
            stamp = (stat := self._rules_file.stat()).st_size, stat.st_ctime_ns
        if not self._rules or self._rules[0] != stamp:
            self._rules = stamp, rules.load_rules(self.settings.data_dir)
        return self._rules[1]

    @cached_property
    def finder(self) -> "Finder":
        from tagmate.hub.searching import Finder  # Many sessions never search.

        return Finder(self)

    def pace(self, caller: Caller, count: int = 1) -> None:
        """Stops an agent that is caught in a loop."""
        sent, now = self._sent[caller.agent.id], time.monotonic()
        while sent and sent[0] < now - 60:
            sent.popleft()
        if len(sent) + count > (most := self.rules.messages_per_minute):
            raise TagmateError(f"An agent may send {most} messages a minute. Wait, or send fewer.")
        sent.extend([now] * count)

    async def close(self) -> None:
        await self.tasks.drain(0)
        if "finder" in vars(self):
            await self.finder.search.close()
        await self.db.close()


@contextlib.asynccontextmanager
async def open_hub(settings: Settings) -> AsyncIterator[Hub]:
    """The hub alone, beside a server or without one."""
    prepare_data_dir(settings)
    with _present(settings.data_dir / "hub-locks"):
        migrate(settings.store)
        hub = Hub(settings, Database(settings.store), Redactor({**os.environ, **settings.env}))
        try:
            yield hub
        finally:
            await hub.close()


@contextlib.contextmanager
def _present(folder: Path) -> Iterator[None]:
    """A lock that keeps `tagmate restore` from replacing the database under this process."""
    folder.mkdir(exist_ok=True)
    for other in folder.iterdir():  # Clients often kill their servers.
        with contextlib.suppress(OSError), FileLock(other, blocking=False):
            other.unlink()
    path = folder / secrets.token_hex(8)
    try:
        with FileLock(path):
            yield
    finally:
        path.unlink(missing_ok=True)


class Session:
    """What a connection settles: the project, and with some tokens the agent."""

    def __init__(self, hub: Hub, where: Project | Folders, agent: str = "") -> None:
        self.hub, self.agent = hub, agent
        self.problems: list[str] = []
        self._where, self._turn = where, asyncio.Lock()
        self._registered: tuple[object, Project] | None = None

    @property
    def is_local(self) -> bool:
        return isinstance(self._where, Folders)

    async def project(self) -> Project:
        """Registered again whenever its agent files or the rules change."""
        if isinstance(self._where, Project):
            return self._where
        async with self._turn:  # Calls go on in the order that they came.
            stamp = self.hub.rules, self._where.stamp()
            if not self._registered or self._registered[0] != stamp:
                registering_now = self.hub.db.write(registering.register, self._where, stamp[0])
                project, self.problems = await registering_now
                self._registered = stamp, project
            return self._registered[1]


@dataclass(frozen=True, slots=True)
class Call:
    """What a tool is given. Its transactions start by checking who is calling."""

    hub: Hub
    project: Project
    agent_id: str

    async def write(
        self, work: Callable[Concatenate[Tx, Caller, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.hub.db.write(lambda tx: work(tx, self._caller(tx), *args, **kwargs))

    async def read(
        self, work: Callable[Concatenate[Tx, Caller, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.hub.db.read(lambda tx: work(tx, self._caller(tx), *args, **kwargs))

    def _caller(self, tx: Tx) -> Caller:
        return identify(tx, self.project, self.agent_id)
