import asyncio
from pathlib import Path

import pytest

from tagmate.core.chat import Channel, Place
from tagmate.platforms.slack.adapter import Slack
from tests.fakes.slack import GENERAL, TEAM, FakeSlack


class Inbox:
    def __init__(self):
        self.events, self.states = [], []
        self.gate, self.failures = asyncio.Event(), 0
        self.gate.set()

    async def receive(self, event):
        if self.failures:
            self.failures -= 1
            raise OSError("The disk is full.")
        self.events.append(event)
        await self.gate.wait()

    def connected(self):
        self.states.append("connected")

    def disconnected(self):
        self.states.append("disconnected")

    def missed(self):
        self.states.append("missed")


@pytest.fixture
def agents():
    return False


@pytest.fixture
async def slack(agents):
    async with FakeSlack(agents=agents, ack_seconds=0.5) as fake:
        yield fake


@pytest.fixture
async def connect(slack):
    """Makes adapters, as a restart does."""
    made = []

    def make():
        made.append(Slack(slack.bot_token, slack.app_token, slack.api_url))
        return made[-1]

    yield make
    for adapter in made:
        await adapter.close()


@pytest.fixture
def adapter(connect):
    return connect()


@pytest.fixture
def idle_inbox():
    return Inbox()


@pytest.fixture
async def inbox(slack, adapter, idle_inbox):
    listening = asyncio.create_task(adapter.listen(idle_inbox))
    await slack.until(lambda: idle_inbox.states and slack.connected)
    yield idle_inbox
    assert not listening.done(), listening.exception()
    listening.cancel()
    await asyncio.wait([listening])


@pytest.fixture
def heard(slack, inbox):
    """The events since the last call, once all have been acknowledged."""

    async def take():
        await slack.until(lambda: not slack.unacked)
        events, inbox.events = inbox.events, []
        return events

    return take


@pytest.fixture
async def thread(slack):
    ts = slack.store(GENERAL, slack.ALICE, {"text": "A question"})["ts"]
    return Place(Channel("slack", TEAM, GENERAL, "general", "public"), ts)


@pytest.fixture
def platform_data():
    folder = Path(__file__).parents[4] / "shared" / "platform-data"
    if not folder.is_dir():
        pytest.skip("Slack's recorded data is not in ../shared/platform-data.")
    return folder
