"""A home folder with projects, and the hub's server answering in this process."""

import asyncio
import contextlib
import json
import os
import sys

from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.core.errors import TagmateError
from tagmate.hub import projects
from tagmate.hub.protocol import Server
from tagmate.hub.registering import Folders
from tagmate.hub.session import Session
from tagmate.platforms.local.names import shell_user

SERVER = Server()  # It keeps only calls in hand, and its schemas take long to build.
COMMAND = (sys.executable, "-m", "tagmate", "agents", "mcp")


class Refused(Exception):
    """A tool's error, as the agent reads it."""


def write_agent(root, name, matter=""):
    path = root / ".claude" / "agents" / f"{name}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"---\nname: {name}\ndescription: The {name} agent\n{matter}\n---\nBe {name}.\n"
    )
    return path


def request(method, params=None, number=1):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params or {}})


class Agent:
    """`await agent.any_tool(**arguments)` gives its text, or raises Refused."""

    def __init__(self, session, name):
        self.session, self.name = session, name

    def __getattr__(self, tool):
        async def call(**arguments):
            params = {"name": tool, "arguments": {"agent_id": self.name} | arguments}
            answer = await SERVER.answer(self.session, request("tools/call", params).encode(), self)
            text = answer["result"]["content"][0]["text"]
            if answer["result"]["isError"]:
                raise Refused(text)
            return text

        return call

    async def say(self, channel, content, **more):
        """Returns the message's number."""
        sent = await self.send_channel_message(channel_id=channel, content=content, **more)
        return int(sent.partition("[")[2].partition("]")[0])

    def dm(self, to, content="Hello", **more):
        return self.send_direct_message(recipient_id=to, content=content, **more)

    def unread(self, **more):
        return self.get_messages(unread_only=True, **more)


class Place:
    def __init__(self, folder, database_url=None):
        self.home, self.data_dir = folder / "home", folder / "data"
        (self.home / ".claude").mkdir(parents=True)
        self.data_dir.mkdir(exist_ok=True)
        saved = "TAGMATE_EMBEDDINGS=off\n" + f"DATABASE_URL={database_url}\n" * bool(database_url)
        (self.data_dir / ".env").write_text(saved)
        # All that a child process gets.
        self.env = {"HOME": str(self.home), "DATA_DIR": str(self.data_dir), "PATH": os.defpath}
        self.hub = None
        self._sessions = {}

    def root(self, project):
        (self.home / project / ".claude").mkdir(parents=True, exist_ok=True)
        return self.home / project

    def session(self, project):
        if project not in self._sessions:
            self._sessions[project] = Session(self.hub, Folders(str(self.root(project))))
        return self._sessions[project]

    async def agent(self, project, name, matter="", everywhere=False):
        """Writes its file, in the project or else the home folder, and starts a session."""
        if name != "assistant":
            write_agent(self.home if everywhere else self.root(project), name, matter)
        await self.session(project).project()
        return Agent(self.session(project), name)

    def rules(self, text):
        (self.data_dir / "hub.toml").write_text(f"[hub]\n{text}\n")

    async def link(self, a, b, both_ways=True, undo=False):
        pair = [await self.session(name).project() for name in (a, b)]
        change = projects.unlink if undo else projects.link
        await self.hub.db.write(change, shell_user(), *pair, both_ways=both_ways)

    async def cli(self, *words, within=None):
        """`tagmate agents ...` in this process. Returns what it printed."""
        with contextlib.chdir(self.root(within) if within else self.home):
            result = await asyncio.to_thread(CliRunner().invoke, build(), ["agents", *words])
        if result.exit_code == 2:
            raise TagmateError(result.stderr)
        if result.exception:
            raise result.exception
        return result.stdout
