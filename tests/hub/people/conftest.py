import asyncio
import contextlib

import pytest
from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.hub.bridge import changes
from tagmate.hub.rooms import operators_channel
from tagmate.platforms.local.names import shell_user
from tagmate.runtime import timers
from tagmate.store.channels import find_channel
from tests.fakes.slack import GENERAL


@pytest.fixture(autouse=True)
def quick_timers(monkeypatch):
    monkeypatch.setattr(timers, "_LOOK_EVERY", 0.02)


class Office:
    """A server on a fake Slack, and agents that share only its store."""

    def __init__(self, team, place):
        self.team, self.place, self.slack = team, place, team.slack

    async def staffed(self):
        self.builder = await self.place.agent("api", "builder")
        self.reviewer = await self.place.agent("api", "reviewer")
        return self

    async def bridge(self, channel="api:dev", chat=GENERAL, **how):
        await self.slack.invite(chat)
        await self.team.idle()
        db, services = self.place.hub.db, self.team.app.services
        room, (chat_id, _) = (
            await db.read(operators_channel, channel),
            await db.read(find_channel, chat),
        )
        await db.write(changes.connect, services, shell_user(), room, chat_id, **how)
        await self.settled()
        await self.builder.unread()
        await self.reviewer.unread()

    async def settled(self):
        """Nothing is left to cross, to answer or to send."""
        owed = "SELECT 1 FROM timers WHERE job IN ('hub relay', 'hub mention')"
        while True:
            await self.team.until(lambda: not self.team.rows(owed))
            await self.team.idle()
            if not self.team.rows(owed):
                return

    def shown(self, words="", chat=GENERAL):
        """The app's messages in chat that have these words."""
        return [shown for shown in self.slack.replies(chat) if words in shown.text]

    async def crossed(self, agent, text, **more):
        """An agent's message in #dev, as chat shows it."""
        await agent.say("dev", text, **more)
        await self.settled()
        [shown] = self.shown(text)
        return shown

    def holds(self, words):
        """Whether any message, or anything that waits to be sent, has these words."""
        query = "SELECT text FROM messages UNION SELECT body FROM outbox WHERE body IS NOT NULL"
        return any(words in row["text"] for row in self.team.rows(query))

    async def tagmate(self, *words):
        """The command, in this process. Returns its result."""
        return await asyncio.to_thread(CliRunner().invoke, build(), words, catch_exceptions=False)

    @contextlib.asynccontextmanager
    async def server_away(self):
        await self.team.stop()
        yield
        await self.team.start()


@pytest.fixture
async def office(team, place):
    await team.start(TAGMATE_PORT=0)
    return await Office(team, place).staffed()


@pytest.fixture
async def bridged(office):
    await office.bridge()
    return office
