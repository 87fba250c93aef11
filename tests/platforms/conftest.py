from pathlib import Path

import pytest

from tagmate.testing.rig import rigged
from tests.fakes.inbox import Inbox


@pytest.fixture
def idle_inbox():
    return Inbox()


@pytest.fixture
async def rig(driver, tmp_path):
    async with rigged(driver, tmp_path) as rig:
        await rig.start()
        yield rig


@pytest.fixture
def platform_data():
    folder = Path(__file__).parents[3] / "shared" / "platform-data"
    if not folder.is_dir():
        pytest.skip("The platforms' recorded data is not in ../shared/platform-data.")
    return folder
