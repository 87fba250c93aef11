import pytest

from tagmate.platforms.telegram import directory, listener
from tagmate.platforms.telegram.adapter import Telegram
from tests.fakes.telegram.driver import TelegramDriver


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
async def inbox(telegram, adapter, idle_inbox):
    async with idle_inbox.fed_by(adapter):
        await telegram.until(lambda: telegram.connected)
        yield idle_inbox


@pytest.fixture
def heard(telegram, inbox):
    """The events since the last call, once all updates have been confirmed."""

    async def take():
        await telegram.until(lambda: not telegram.updates)
        return inbox.take()

    return take
