import asyncio
import contextlib

import pytest

from tagmate.core.chat import Message
from tagmate.platforms.discord import gateway, history
from tagmate.platforms.discord.adapter import Discord
from tagmate.testing.loopback import until
from tests.fakes.discord import BOT, OWNER
from tests.fakes.discord.driver import DiscordDriver
from tests.fakes.inbox import Inbox


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """In proportion to the fake's time scale."""
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0.15)
    monkeypatch.setattr(history, "BACKLOG_PAUSE", 0)


@pytest.fixture
async def driver():
    async with DiscordDriver() as driver:
        yield driver
    assert not driver.violations


@pytest.fixture
def discord(driver):
    return driver.discord


@pytest.fixture
async def general(rig, discord):
    """A channel of a paired server."""
    return discord.rooms[await rig.chat()]


class Wire(Inbox):
    """The adapter alone, with its inbox."""

    until = staticmethod(until)

    def __init__(self, discord):
        super().__init__()
        self.discord, self.adapter = discord, Discord(*discord.env.values())
        self.strangers, self.listening = set(), None

    async def welcomes(self, channel):
        return self.adapter.unit(channel).id not in self.strangers

    def listen(self):
        self.listening = asyncio.create_task(self.adapter.listen(self))

    async def heard(self):
        """The events since the last call. A last message shows that all of them are in."""
        id = await self.discord.say(self.sentinel, OWNER, f"<@{BOT}>")
        await self.until(lambda: any(isinstance(e, Message) and e.id == id for e in self.events))
        return self.take()[:-1]

    async def close(self):
        if self.listening:
            self.listening.cancel()
            await asyncio.wait([self.listening])
        await self.adapter.close()


@pytest.fixture
async def idle(discord):
    """Not yet listening. Its server has the channel `general`."""
    async with contextlib.AsyncExitStack() as stack:
        wire = Wire(discord)
        stack.push_async_callback(wire.close)
        wire.server = await discord.add_server("Acme")
        wire.general = await discord.add_room(wire.server, "general")
        wire.sentinel = await discord.add_room(wire.server, "sentinel")
        yield wire


@pytest.fixture
async def wire(idle):
    idle.listen()
    await idle.until(lambda: idle.connections)
    await idle.heard()
    return idle
