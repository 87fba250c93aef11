import asyncio
from pathlib import Path

import pytest
from aiohttp import web

from tagmate.core.http import Request
from tagmate.platforms.teams import ADAPTER, endpoint
from tests.fakes.teams import ALICE, FakeTeams


class Bot:
    """The adapter and its inbox, behind a server that starts and stops faster than uvicorn."""

    def __init__(self, teams, home):
        self.teams, self.home = teams, home
        self.events, self.misses, self.failure = [], 0, None

    async def start(self, env=None):
        self.adapter, self._up = ADAPTER.open(env or self.teams.env, self.home), asyncio.Event()
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.teams.port.number).start()
        self.adapter.reachable()
        self._listening = asyncio.create_task(self.adapter.listen(self))
        await self._up.wait()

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

    async def receive(self, event):
        if self.failure:
            raise self.failure
        self.events.append(event)

    def connected(self):
        self._up.set()

    def disconnected(self):
        self._up.clear()

    def missed(self):
        self.misses += 1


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


@pytest.fixture
def platform_data():
    folder = Path(__file__).parents[4] / "shared" / "platform-data"
    if not folder.is_dir():
        pytest.skip("Teams' recorded data is not in ../shared/platform-data.")
    return folder
