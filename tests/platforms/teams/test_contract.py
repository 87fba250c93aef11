import pytest

from tagmate.testing.contract import Contract
from tests.fakes.teams.driver import TeamsDriver


class TestTeams(Contract):
    @pytest.fixture
    async def driver(self):
        async with TeamsDriver() as driver:
            yield driver
