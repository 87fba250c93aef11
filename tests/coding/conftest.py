"""The agents' real programs, in the real sandbox, against a scripted model on loopback."""

import asyncio
import contextlib
import gc
import sqlite3
import time
from pathlib import Path

import pytest

from tests.fakes.providers import FakeProviders
from tests.fakes.slack import ALICE, GENERAL, FakeSlack
from tests.harness import Team
from tests.servers import missing
from tests.tools.workspace.conftest import bubblewrap  # noqa: F401


class Crew(Team):
    """A team whose model, and way of reading it, follow the back end."""

    def __init__(self, slack, model, home, engine):
        super().__init__(slack, model, home)
        self.engine, self.paid, self._db = engine, [], None
        self.env |= engine.env(model)
        self.workspace = self.data_dir / "channels" / GENERAL / "workspace"

    async def start(self, plugins=(), **env):
        return await super().start([self._bank, *plugins], **env)

    async def stop(self):
        await super().stop()
        if self._db:
            self._db = self._db.close()

    def rows(self, sql, *args):
        """On one connection, since opening one costs far more than a query."""
        if "DATABASE_URL" in self.env:
            return super().rows(sql, *args)
        if not self._db:
            self._db = sqlite3.connect(self.data_dir / "tagmate.db", 10, isolation_level=None)
            self._db.row_factory = sqlite3.Row
        return [dict(row) for row in self._db.execute(sql, args)]

    async def until(self, predicate, timeout=20):
        """An agent takes its time, and looking often would cost as much as its work."""
        deadline = time.monotonic() + timeout
        while not (result := predicate()):
            if time.monotonic() > deadline:
                return await super().until(predicate, 0)
            await asyncio.sleep(0.02)
        return result

    def _bank(self, registry):
        @registry.tool(rule="ask", step="Paying")
        async def pay(ctx, amount: int):
            """Pays."""
            self.paid.append(amount)
            return f"paid {amount}"

    @property
    def prompt(self):
        return self.engine.conversation(self.model.requests[-1])

    @property
    def results(self):
        return self.engine.results(self.model.requests[-1])

    async def prompted(self, label, user=ALICE):
        """The newest private message with this button."""
        shown = self.slack.ephemerals
        return (await self.until(lambda: [e for e in shown(user) if label in e.buttons], 40))[-1]

    async def choose(self, label, user=ALICE):
        """Click it, and wait for what follows."""
        prompt, seen = await self.prompted(label, user), len(self.slack.ephemerals(user))
        await self.slack.click(user, prompt, label)
        await self.until(lambda: len(self.slack.ephemerals(user)) > seen)
        await self.idle()
        return self.slack.ephemerals(user)[seen]

    def processes(self, word):
        """The command lines on this machine that hold a word, or this test's folder."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                found.append(path.read_text(errors="replace"))
        return [line for line in found if word in line or str(self.data_dir) in line]


@pytest.fixture
async def crew(engine, tmp_path, bubblewrap, database_url):  # noqa: F811
    """Not yet started. A test module supplies `engine`."""
    if not engine.installed():
        missing(f"{engine.package} is not installed")
    async with FakeSlack() as slack, FakeProviders() as model:
        crew = Crew(slack, model, tmp_path, engine)
        crew.env |= {"DATABASE_URL": database_url} if database_url else {}
        try:
            yield crew
        finally:
            await crew.stop()
        assert not model.refused
    gc.collect()
    gc.freeze()  # Else full collections go through every SDK that was loaded, again and again.
