import contextlib
import subprocess
import time

import pytest

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.erasure import changes, keeper, sweeping
from tagmate.governance import audit
from tagmate.memory import file
from tagmate.platforms.local.names import shell_user
from tagmate.runtime.timers import ring_due
from tests.fakes.model import Reply

_SQLITE_COLUMNS = """
    SELECT t.name AS t, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table'"""
_POSTGRES_COLUMNS = """
    SELECT table_name, column_name, upper(data_type) FROM information_schema.columns
    WHERE table_schema = 'tagmate'"""


def tools(registry):
    @registry.tool(read_only=True)
    async def look_up(ctx, query: str, repeat: int = 1) -> str:
        """Look something up."""
        return f"Results for {query}. " * repeat

    @registry.tool(rule="ask")
    async def send_mail(ctx, text: str) -> str:
        """Send a mail."""
        return "Sent."


class Eraser:
    """What the tests do to a team's stored content, and how they look for what is left."""

    by = shell_user()

    def __init__(self, team):
        self.team = team

    @property
    def services(self):
        return self.team.app.services

    async def start(self, *plugins, **env):
        await self.team.start([tools, *plugins], **env)

    async def ask(self, text, *calls, answer="Done.", **where):
        """Ask for something that takes these (tool, arguments) calls. Returns the request's ts."""
        self.team.model.script += [*(Reply(calls=[call]) for call in calls), answer]
        await self.team.ask(text, **where)
        return self.team.rows("SELECT key FROM messages WHERE addressed ORDER BY id")[-1]["key"]

    async def delete(self, channel, *keys):
        for key in keys:
            await self.team.slack.delete(channel, key)
        await self.team.idle()
        return await self.settle()

    async def settle(self):
        """Do now what the server would do within seconds. Returns what is left undone."""
        left = await sweeping.sweep(self.services)
        await self.team.idle()
        return left + await sweeping.sweep(self.services) + await sweeping.compact(self.services)

    async def forget(self, services=None, **typed):
        services = services or self.services
        what = await changes.target(services, self.by, **typed)
        return await changes.forget(services, self.by, what)

    async def time_passes(self, seconds):
        await ring_due(self.services, time.time() + seconds)
        await self.team.idle()

    @contextlib.asynccontextmanager
    async def beside(self, settings=None):
        """As a command opens it, without the cost of a new process."""
        async with running(settings or load_settings(environ=self.team.env), serving=False) as app:
            yield app.services

    def holding(self, text):
        """The files in DATA_DIR that have this text in their name or their bytes.

        PostgreSQL's files are its server's, so there it is the tables whose rows have it.
        """
        found = self._tables_holding(text) if self.on_postgres else []
        for path in self.team.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                if text in path.name or text.encode() in _bytes_of(path):
                    found.append(path.relative_to(self.team.data_dir).as_posix())
        return found

    @property
    def on_postgres(self):
        return "DATABASE_URL" in self.team.env

    def columns(self):
        """Each as (table, name, type)."""
        query = _POSTGRES_COLUMNS if self.on_postgres else _SQLITE_COLUMNS
        return [tuple(row.values()) for row in self.team.rows(query)]

    def _tables_holding(self, text):
        found = "strpos(CAST(r AS text), given) > 0"  # Bytes are written in hex.
        tables = {table for table, _, _ in self.columns()}
        each = (f"SELECT '{t}' AS name FROM {t} r, wanted WHERE {found}" for t in tables)
        query = f"WITH wanted (given) AS (VALUES (?), (?)) {' UNION '.join(each)}"
        return [f"table {row['name']}" for row in self.team.rows(query, text, text.encode().hex())]

    def said(self):
        rows = self.team.rows("SELECT text FROM messages WHERE NOT deleted ORDER BY at, id")
        return [row["text"] for row in rows]

    async def chain_holds(self):
        return not (await self.services.db.read(audit.verify)).problem


def _bytes_of(path):
    """Closing a file drops all of this process's locks on it, so SQLite's are read by `cat`."""
    if path.name.startswith("tagmate.db"):
        return subprocess.run(["cat", path], capture_output=True).stdout
    return path.read_bytes()


@pytest.fixture
def eraser(team, monkeypatch):
    """The server's own sweeps are put off, so that a test decides when they happen."""
    monkeypatch.setattr(keeper, "GATHER", 3600)
    monkeypatch.setattr(file, "SETTLE", 0.05)
    team.env["TAGMATE_MODEL_ATTEMPTS"] = "1"
    team.write("default", "tools.toml", "[memory]\ncurate = false")  # It would use up scripts.
    return Eraser(team)


@pytest.fixture
def sqlite_file(form):
    if form != "sqlite":
        pytest.skip("It is about SQLite's file. PostgreSQL backs up and compacts its own.")
