import contextlib

import pytest

from tests.web.console.visiting import Site


@pytest.fixture
async def site(team):
    """Not yet started."""
    async with contextlib.aclosing(Site(team)) as site:
        yield site


@pytest.fixture
async def operator(site):
    """Signed in as the operator, to a started console in front of the `team` fixture."""
    await site.start()
    return await site.as_operator()
