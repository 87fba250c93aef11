"""A whole Tagmate between a fake Slack and a scripted model, in this process or in a child."""

import asyncio
import contextlib
import functools
import json
import os
import re
import signal
import sqlite3
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.store.migrate import migrate
from tests.fakes.model import text_of
from tests.fakes.slack import ALICE, GENERAL
from tests.servers import postgres_rows

API_KEY = "sk-test-4f9d2c7b81e6a035"
# Slack's real pacing would have every test of progress wait for seconds.
QUICK = {"draft_after": 0.3, "edit_every": 0.1, "append_every": 0.05}


@functools.cache
def empty_database():
    """Migrating is about half of a start, so it is done once and copied."""
    with tempfile.TemporaryDirectory() as folder:
        migrate(path := Path(folder, "tagmate.db"))
        return path.read_bytes()


class Team:
    def __init__(self, slack, model, home):
        self.slack, self.model, self.home = slack, model, home
        self.data_dir = home / "data"
        self.env = slack.env | {
            "DATA_DIR": str(self.data_dir),
            "LLM_MODEL": "openai/gpt-4o",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": API_KEY,
            "OLLAMA_BASE_URL": model.url,
            "TAGMATE_DRAIN_SECONDS": "0.05",
            "TAGMATE_BACKFILL_DAYS": "0",
            "TAGMATE_EMBEDDINGS": "off",
        }
        self.app = None
        self.process = None
        self._stack = contextlib.AsyncExitStack()

    async def start(self, plugins=(), limits=QUICK, **env):
        """Serve in this process. `plugins` are extra `register` functions."""
        self._prepare(env)
        serving = running(load_settings(environ=self.env), serving=True, plugins=plugins)
        self.app = await self._stack.enter_async_context(serving)
        adapter = self.app.services.registry.platforms["slack"]
        adapter.limits = replace(adapter.limits, **limits)
        await self.until(lambda: self.slack.connected)
        return self

    async def stop(self):
        await self._stack.aclose()
        await self.kill()

    async def spawn(self, **env):
        """Serve in a child process, which a test can kill. Its output is in `self.log`."""
        self._prepare(env)
        with (self.home / "server.log").open("ab") as log:
            self.process = await self.child("serve", stdout=log, stderr=log)
        await self.until(lambda: self.slack.connected or self.process.returncode is not None, 60)
        assert self.process.returncode is None, self.log
        return self

    def _prepare(self, env):
        self.env |= {name: str(value) for name, value in env.items()}
        database = Path(self.env["DATA_DIR"], "tagmate.db")
        if not (self.env.get("DATABASE_URL") or database.exists()):
            database.parent.mkdir(parents=True, exist_ok=True)
            database.touch(mode=0o600)
            database.write_bytes(empty_database())

    async def kill(self, how=signal.SIGKILL):
        if self.process and self.process.returncode is None:
            self.process.send_signal(how)
            await self.process.wait()
        await self.until(lambda: not self.slack.connected)

    async def cli(self, *args, stdin=b"", **env):
        """Run the `tagmate` command. Returns (exit status, stdout, stderr)."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await self.child(*args, env=env, **pipes)
        try:
            out, err = await process.communicate(stdin)
        finally:
            if process.returncode is None:
                process.kill()
        return process.returncode, out.decode(), err.decode()

    def child(self, *args, env=None, **pipes):
        bare = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        return asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tagmate", *args),
            env=bare | self.env | (env or {}),
            cwd=self.home,
            **pipes,
        )

    @property
    def log(self):
        return (self.home / "server.log").read_text()

    def write(self, folder, name, text):
        """Write one of a channel's files, as its admin would."""
        path = self.data_dir / "channels" / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def rows(self, sql, *args):
        if url := self.env.get("DATABASE_URL"):
            return postgres_rows(url, sql, args)
        with (
            contextlib.closing(sqlite3.connect(self.data_dir / "tagmate.db", timeout=10)) as db,
            db,
        ):
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(sql, args)]

    def audit(self, action):
        rows = self.rows("SELECT * FROM audit WHERE action = ? ORDER BY id", action)
        return [row | json.loads(row["detail"] or "{}") for row in rows]

    async def until(self, predicate, timeout=20):
        return await self.slack.until(predicate, timeout)

    async def idle(self):
        """Wait until every event is stored, no run is at work and nothing is left to send."""
        busy = (
            "SELECT 1 FROM runs WHERE state IN ('queued', 'running') "
            "UNION SELECT 1 FROM outbox WHERE body IS NOT NULL AND error IS NULL"
        )
        await self.until(lambda: not self.slack.unacked and not self.rows(busy), 40)

    async def ask(self, text, user=ALICE, channel=GENERAL, thread=None, **more):
        """Mention the teammate and wait. Returns its last message in that thread."""
        ts = await self.slack.mention(channel, user, text, thread=thread, **more)
        await self.idle()
        return self.slack.replies(channel, thread or ts)[-1]

    async def say(self, text, user=ALICE, channel=GENERAL, thread=None, **more):
        """Post without mentioning it, and wait for whatever follows. Returns the message's ts."""
        ts = await self.slack.say(channel, user, text, thread=thread, **more)
        await self.idle()
        return ts

    @property
    def prompt(self):
        """All the text of the latest model request."""
        return text_of(self.model.requests[-1])

    @property
    def offered(self):
        """The names of the tools in the latest model request."""
        return [tool["function"]["name"] for tool in self.model.requests[-1].get("tools", [])]

    @property
    def results(self):
        """The tool results in the latest model request."""
        return [m["content"] for m in self.model.requests[-1]["messages"] if m["role"] == "tool"]


def echo_request(body):
    """A model that answers the last REQ-n that it reads with ANS-n."""
    return f"ANS-{re.findall(r'REQ-([0-9]+)', text_of(body))[-1]}"
