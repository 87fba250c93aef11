"""Servers for the connector tests. Every port stays the test's own, even while it is down."""

import asyncio
import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import tomlkit
import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL


def define(team, *servers, folder=GENERAL, **sections):
    team.write(folder, "tools.toml", tomlkit.dumps({"mcp_server": list(servers)} | sections))


async def use(team, name, arguments=None, **where):
    """Has the model call one tool. Gives what it was told."""
    team.model.script = [Reply(calls=[(name, arguments or {})])]
    await team.ask("go", **where)
    return team.results[-1] if team.results else None


async def connected(team, channel=GENERAL):
    """On a busy machine, a server can take longer to start than a reply waits for it."""
    async with asyncio.timeout(60):
        while "unavailable" in (text := (await team.ask("mcp", channel=channel)).text):
            await asyncio.sleep(0.2)
    return text


async def approve(team):
    shown = await team.until(
        lambda: [e for e in team.slack.ephemerals(ALICE) if "Allow once" in e.buttons]
    )
    before = len(team.model.requests)
    await team.slack.click(ALICE, shown[-1], "Allow once")
    await team.until(lambda: len(team.model.requests) > before, 60)
    await team.idle()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


class Desk:
    """The folder of a `plain_server.py`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name in ("ledger", "pids"):
            (folder / name).touch()

    def entry(self, extra=0, **more):
        script = Path(__file__).with_name("plain_server.py")
        args = ["-S", str(script), str(self.folder), str(extra)]
        return {"name": "desk", "command": sys.executable, "args": args} | more

    @property
    def ledger(self):
        return (self.folder / "ledger").read_text().split()

    @property
    def pids(self):
        return list(map(int, (self.folder / "pids").read_text().split()))


class Port:
    """A loopback port in front of a Unix socket. Closed, it refuses connections."""

    def __init__(self, path):
        self.path = path
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._holder.bind(("127.0.0.1", 0))
        self._address = self._holder.getsockname()
        self.url = f"http://127.0.0.1:{self._address[1]}"
        self._server, self._writers = None, []

    async def open(self):
        self._server = await asyncio.start_server(self._relay, *self._address, reuse_port=True)

    def close(self):
        if self._server:
            self._server.close()
        while self._writers:
            self._writers.pop().close()

    def release(self):
        self.close()
        self._holder.close()

    async def _relay(self, reader, writer):
        self._writers.append(writer)
        inner_reader, inner_writer = await asyncio.open_unix_connection(self.path)
        self._writers.append(inner_writer)
        await asyncio.gather(_pump(reader, inner_writer), _pump(inner_reader, writer))


async def _pump(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)


def sdk_server(**options):
    server = MCPServer("wiki", log_level="CRITICAL", **options)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def page(title: str) -> str:
        """Read a page."""
        return f"All about {title}"

    return server


class _Uvicorn(uvicorn.Server):
    capture_signals = contextlib.nullcontext


@contextlib.asynccontextmanager
async def serving(app, port):
    options = {"log_config": None, "timeout_graceful_shutdown": 1, "interface": "asgi3"}
    server = _Uvicorn(uvicorn.Config(app, uds=port.path, **options))
    task = asyncio.create_task(server.serve())
    while not server.started and not task.done():
        await asyncio.sleep(0.01)
    await port.open()
    try:
        yield
    finally:
        port.close()
        server.should_exit = True
        await task
