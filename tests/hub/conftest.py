import os

import pytest

from tagmate.hub.session import hub_settings, open_hub
from tests.hub.place import Place


@pytest.fixture
def bare_place(tmp_path, database_url, monkeypatch):
    """No test can reach the developer's own home folder or clients' settings."""
    place = Place(tmp_path, database_url)
    for name in os.environ:
        if name.startswith(("CLAUDE", "CODEX", "TAGMATE_DATABASE", "DATABASE_URL", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(place.home))
    monkeypatch.setenv("DATA_DIR", str(place.data_dir))
    return place


@pytest.fixture
async def place(bare_place):
    async with open_hub(hub_settings()) as bare_place.hub:
        yield bare_place
