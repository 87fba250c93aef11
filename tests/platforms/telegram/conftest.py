import asyncio

import pytest

from tagmate.platforms.telegram import directory, listener
from tagmate.platforms.telegram.adapter import Telegram
from tagmate.testing.model import Model
from tagmate.testing.rig import Rig
from tests.fakes.telegram.driver import TelegramDriver


class Inbox:
    def __init__(self):
        self.events, self.states = [], []
        self.gate, self.failures, self.paired = asyncio.Event(), [], True
        self.gate.set()

    async def receive(self, event):
        if self.failures:
            raise self.failures.pop(0)
        self.events.append(event)
        await self.gate.wait()

    def connected(self):
        self.states.append("connected")

    def disconnected(self):
        self.states.append("disconnected")

    async def welcomes(self, channel):
        return self.paired


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(listener, "ALBUM_SECONDS", 0.02)
    monkeypatch.setattr(listener, "CONFLICT_SECONDS", 0)
    monkeypatch.setattr(directory, "PAUSES", (0, 0))


@pytest.fixture
async def driver():
    async with TelegramDriver() as driver:
        yield driver
    assert not driver.violations


@pytest.fixture
def telegram(driver):
    return driver.telegram


@pytest.fixture
def group(telegram):
    return telegram.add_chat()


@pytest.fixture
async def adapter(telegram):
    adapter = Telegram(telegram.token, telegram.url)
    menu = {"help": "Show this list", "model": "Show the `model`", "a-b": "No"}
    adapter.offer_commands(menu, lambda words: words == "status")
    yield adapter
    await adapter.close()


@pytest.fixture
def idle_inbox():
    return Inbox()


@pytest.fixture
async def inbox(telegram, adapter, idle_inbox):
    listening = asyncio.create_task(adapter.listen(idle_inbox))
    await telegram.until(lambda: telegram.connected)
    yield idle_inbox
    assert not listening.done(), listening.exception()
    listening.cancel()
    await asyncio.wait([listening])


@pytest.fixture
def heard(telegram, inbox):
    """The events since the last call, once all updates have been confirmed."""

    async def take():
        await telegram.until(lambda: not telegram.updates)
        events, inbox.events = inbox.events, []
        return events

    return take


@pytest.fixture
async def rig(driver, tmp_path):
    async with Model() as model:
        rig = Rig(driver, model, tmp_path)
        try:
            await rig.start()
            yield rig
        finally:
            await rig.stop()
