import pytest

from tagmate.platforms.discord import gateway, history
from tagmate.testing.model import Model
from tagmate.testing.rig import Rig
from tests.fakes.discord.driver import DiscordDriver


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
async def rig(driver, tmp_path):
    async with Model() as model:
        rig = Rig(driver, model, tmp_path)
        try:
            await rig.start()
            yield rig
        finally:
            await rig.stop()


@pytest.fixture
async def general(rig, discord):
    """A channel of a paired server."""
    return discord.rooms[await rig.chat()]
