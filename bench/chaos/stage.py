"""The server, the four fake platforms around it, and their chats."""

import asyncio
import contextlib
import json
import os
import random
import shlex
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from bench.chaos.model import Actor
from bench.slackrig.process import Bot
from tagmate.testing.driver import Driver
from tagmate.testing.rig import Rig
from tests.fakes.discord.driver import DiscordDriver
from tests.fakes.public_port import PublicPort
from tests.fakes.slack.driver import SlackDriver
from tests.fakes.teams.driver import TeamsDriver
from tests.fakes.telegram.driver import TelegramDriver
from tests.tools.connectors import plain_server

DRIVERS = (SlackDriver, DiscordDriver, TelegramDriver, TeamsDriver)
START_SECONDS = 120


@dataclass(eq=False)
class Chat:
    driver: Driver
    id: str
    canary: str  # A word that is said here and nowhere else.
    has_desk: bool = False  # The MCP server.
    cap: int = 0  # Tokens a day.


class Stage:
    def __init__(
        self, drivers: list[Driver], model: Actor, home: Path, env: dict[str, str], bot: type[Bot]
    ) -> None:
        self.drivers, self.model, self.desk = drivers, model, home / "desk"
        self.rigs = [Rig(driver, model, home) for driver in drivers]
        self.chats: list[Chat] = []
        self.crashes = 0  # Exits that nobody caused.
        self.desk.mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"} | env
        env |= {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
        for rig in self.rigs:
            env = rig.env | env
        command = f"exec {shlex.quote(sys.executable)} -m tagmate serve"
        self.server = bot(command, env, home, home / "server.log")

    def rows(self, sql: str) -> list[tuple]:
        return self.rigs[0].rows(sql)

    async def ready(self) -> None:
        """Wait until each platform has been connected."""
        waiting = list(self.drivers)
        async with asyncio.timeout(START_SECONDS):
            while waiting := [driver for driver in waiting if not driver.connected]:
                if self.server.exited:
                    raise RuntimeError(self.server.log.read_text(errors="replace")[-2000:])
                await asyncio.sleep(0.05)

    async def open_chats(self, each: int, cap: int) -> None:
        """On each platform, the first has the cap and the second has the MCP server."""
        made = await asyncio.gather(*(_chats(rig, each) for rig in self.rigs))
        for rig, ids in zip(self.rigs, made, strict=True):
            for place, id_ in enumerate(ids):
                canary = f"canary{len(self.chats)}x"
                chat = Chat(rig.driver, id_, canary, place == 1, cap if place == 0 else 0)
                self.chats.append(chat)
                name = id_ if rig.driver.name == "slack" else f"{rig.driver.name}-{id_}"
                self._configure(chat, rig.data_dir / "channels" / name)

    def _configure(self, chat: Chat, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CHANNEL.md").write_text(f"This channel's word is {chat.canary}.\n")
        (folder / "BUDGET.md").write_text(f"max_tokens_per_day = {chat.cap or 10**9}\n")
        if chat.has_desk:
            args = json.dumps(["-S", plain_server.__file__, str(self.desk)])
            server = f'name = "desk"\ncommand = {json.dumps(sys.executable)}\nargs = {args}\n'
            (folder / "tools.toml").write_text(f"[[mcp_server]]\n{server}")

    def desk_lines(self, name: str) -> list[str]:
        file = self.desk / name
        return file.read_text().splitlines() if file.exists() else []


async def _chats(rig: Rig, count: int) -> list[str]:
    return [await rig.chat() for _ in range(count)]


@contextlib.asynccontextmanager
async def staged(
    home: Path, seed: int, chats: int, cap: int, idle: float, bot: type[Bot] = Bot
) -> AsyncIterator[Stage]:
    async with contextlib.AsyncExitStack() as stack:
        drivers = [await stack.enter_async_context(make()) for make in DRIVERS]
        model = await stack.enter_async_context(Actor(random.Random(f"model {seed}")))
        monitor, console = (stack.enter_context(contextlib.closing(PublicPort())) for _ in "ab")
        env = {
            "TAGMATE_MONITOR_PORT": str(monitor.number),
            "TAGMATE_PORT": str(console.number),
            "TAGMATE_IDLE_SECONDS": str(idle),  # How long a stalled stream holds its run.
            "TAGMATE_TOKENS_PER_DAY": str(10**10),
        }
        stage = Stage(drivers, model, home, env, bot)
        stack.callback(stage.server.kill)
        stage.server.spawn()
        await stage.ready()
        await stage.open_chats(chats, cap)
        yield stage
