import pytest

from tagmate.core.chat import Channel, Place
from tagmate.platforms.slack.adapter import Slack
from tests.fakes.slack import GENERAL, TEAM, FakeSlack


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
async def inbox(slack, adapter, idle_inbox):
    async with idle_inbox.fed_by(adapter):
        await slack.until(lambda: idle_inbox.states and slack.connected)
        yield idle_inbox


@pytest.fixture
def heard(slack, inbox):
    """The events since the last call, once all have been acknowledged."""

    async def take():
        await slack.until(lambda: not slack.unacked)
        return inbox.take()

    return take


@pytest.fixture
async def thread(slack):
    ts = slack.store(GENERAL, slack.ALICE, {"text": "A question"})["ts"]
    return Place(Channel("slack", TEAM, GENERAL, "general", "public"), ts)
