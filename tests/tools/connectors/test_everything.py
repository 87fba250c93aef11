"""The protocol's own reference server, over each transport."""

import asyncio
import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.fakes.model import Reply
from tests.tools.connectors.rig import approve, connected, define, is_running, use

PROGRAM = "mcp-server-everything"
pytestmark = pytest.mark.skipif(
    not shutil.which(PROGRAM), reason="needs npm's @modelcontextprotocol/server-everything on PATH"
)


@contextlib.asynccontextmanager
async def listening(team, port, mode):
    Path(port.path).unlink(missing_ok=True)
    quiet = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.DEVNULL)
    env = {"PATH": os.environ["PATH"], "PORT": port.path}
    process = await asyncio.create_subprocess_exec(PROGRAM, mode, env=env, **quiet)
    try:
        await team.until(Path(port.path).exists, 60)
        await port.open()
        yield
    finally:
        process.kill()
        await process.wait()
        port.close()


async def converse(team):
    """Gives the thread."""
    await connected(team)
    calls = [("mcp__all__get-sum", {"a": 2, "b": 3}), ("get-tiny-image", {})]
    calls += [("get-structured-content", {"location": "Chicago"}), ("get-resource-links", {})]
    team.model.script = [Reply(calls=calls)]
    reply = await team.ask("go")
    total, _, weather, links = team.results
    assert "is 5" in total and "humidity" in weather and "[Link demo://" in links
    assert "data:image/png;base64,iVBOR" in str(team.model.requests[-1])
    return reply.thread


async def carry_on(team, thread):
    assert await use(team, "echo", {"message": "again"}, thread=thread) == "Echo: again"
    await use(team, "toggle-simulated-logging", thread=thread)
    await approve(team)
    assert "Started" in team.results[-1]


async def test_stdio(team):
    noted = team.home / "pid"
    line = f'echo $$ > "$0"; exec {PROGRAM} stdio'
    define(team, {"name": "all", "command": "sh", "args": ["-c", line, str(noted)]})
    await team.start()
    thread = await converse(team)
    os.kill(int(noted.read_text()), signal.SIGKILL)
    await carry_on(team, thread)
    await team.stop()
    await team.until(lambda: not is_running(int(noted.read_text())))


@pytest.mark.parametrize("noticed", [False, True])
@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
async def test_http(team, port, mode, path, noticed):
    define(team, {"name": "all", "url": port.url + path})
    await team.start()
    async with listening(team, port, mode):
        thread = await converse(team)
    if noticed:
        assert "all is unavailable" in await use(team, "echo", {"message": "x"}, thread=thread)
    async with listening(team, port, mode):
        await carry_on(team, thread)


async def test_a_write_is_the_first_call_after_a_restart(team, port):
    define(team, {"name": "all", "url": f"{port.url}/mcp"})
    await team.start()
    async with listening(team, port, "streamableHttp"):
        await connected(team)
        await use(team, "toggle-simulated-logging")
    async with listening(team, port, "streamableHttp"):
        await approve(team)
        assert "Started" in team.results[-1]
