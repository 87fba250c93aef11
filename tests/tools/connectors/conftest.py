import tempfile

import pytest

from tests.tools.connectors.rig import Desk, Port


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture
async def port():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        port = Port(f"{folder}/socket")
        yield port
        port.release()
