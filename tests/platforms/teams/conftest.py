import asyncio

import pytest
from aiohttp import web

from tagmate.core.http import Request
from tagmate.platforms.teams import ADAPTER, endpoint
from tagmate.testing.loopback import until
from tests.fakes.inbox import Inbox
from tests.fakes.teams import ALICE, FakeTeams


class Bot(Inbox):
    """The adapter and its inbox, behind a server that starts and stops faster than uvicorn."""

    def __init__(self, teams, home):
        super().__init__()
        self.teams, self.home = teams, home

    async def start(self, env=None):
        self.adapter, before = ADAPTER.open(env or self.teams.env, self.home), self.connections
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.teams.port.number).start()
        self.adapter.reachable()
        self._listening = asyncio.create_task(self.adapter.listen(self))
        await until(lambda: self.connections > before)

    async def stop(self):
        self._listening.cancel()
        await asyncio.wait([self._listening])
        await self._runner.cleanup()
        await self.adapter.close()

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        [route] = self.adapter.routes
        reply = await route.handle(Request("POST", {}, headers, await request.read()))
        return web.Response(status=reply.status)

    async def hears(self, chat, user=ALICE, text="hi", **how):
        await self.teams.say(chat, user, text, **how)
        assert self.teams.statuses[-1] == 200
        return self.events[-1]


@pytest.fixture
async def teams():
    async with FakeTeams(time_scale=0) as fake:
        yield fake
    assert not fake.violations


@pytest.fixture
async def bot(teams, tmp_path, monkeypatch):
    monkeypatch.setattr(endpoint, "PAUSES", (0, 0, 0))
    await (bot := Bot(teams, tmp_path)).start()
    yield bot
    await bot.stop()


@pytest.fixture
def channel(teams):
    return teams.add_chat("channel")
