import asyncio

import pytest

from tagmate.store import owed
from tagmate.store.database import Database, Fenced, StoreError


@pytest.mark.parametrize(("failure", "tries"), [(StoreError, 3), (Fenced, 1), (ValueError, 1)])
async def test_only_a_failing_store_is_tried_again(tmp_path, monkeypatch, failure, tries):
    monkeypatch.setattr(owed, "FIRST_PAUSE", 0)
    db, made = Database(tmp_path / "tagmate.db"), []

    def work(tx, word):
        made.append(word)
        if len(made) < 3:
            raise failure("No.")

    owed.owe(db, work, word="paid")
    async with asyncio.timeout(30):
        while len(made) < tries:
            await asyncio.sleep(0.005)
    await asyncio.sleep(0.05)
    await db.close()
    assert made == ["paid"] * tries
