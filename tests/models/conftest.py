import pytest

from tagmate.models import Providers
from tests.fakes.providers import FakeProviders


@pytest.fixture
async def server():
    async with FakeProviders() as server:
        yield server
    assert server.refused == []


@pytest.fixture
async def connect(server):
    """Gets a model that talks to `server`, with settings added or changed."""
    opened = []

    async def connect(name, **env):
        if name.startswith("responses:"):
            name, env = name.removeprefix("responses:"), env | {"OPENAI_API": "responses"}
        opened.append(Providers(server.env | env))
        return await opened[-1].get(name)

    yield connect
    for providers in opened:
        await providers.close()
