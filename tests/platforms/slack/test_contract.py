import pytest

from tagmate.testing.contract import Contract
from tests.fakes.slack.driver import SlackDriver


class TestSlack(Contract):
    @pytest.fixture
    async def driver(self):
        async with SlackDriver() as driver:
            yield driver
