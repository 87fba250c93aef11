import itertools
from datetime import UTC, datetime

import pytest

from tagmate.core.chat import Channel
from tagmate.recall import Search
from tagmate.store.channels import save_channel
from tagmate.store.database import Database
from tagmate.store.migrate import migrate
from tagmate.store.schema import messages

START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()


class Store:
    """Two channels, 1 and 2, searched by words."""

    def __init__(self, db):
        self.db, self.search, self._numbers = db, Search(db), itertools.count()

    async def say(self, *texts, by="Alice", channel=1, thread=None, at=None):
        """Messages are hours apart, so that none is another's neighbour outside a thread."""
        rows = [
            {"channel_id": channel, "key": f"m{n}", "thread": thread or f"m{n}", "text": text}
            | {"author_id": by, "author_name": by, "author_role": 3, "at": at or START + n * 20_000}
            for text, n in zip(texts, self._numbers, strict=False)
        ]
        await self.db.write(lambda tx: tx.run(messages.insert(), rows))
        return rows[-1]["key"]

    async def find(self, query, channel=1, **options):
        return [hit.text for hit in await self.search.find(channel, query, **options)]


@pytest.fixture
async def store(tmp_path, database_url):
    migrate(where := database_url or tmp_path / "tagmate.db")
    db = Database(where)
    for key in ("C1", "C2"):
        await db.write(save_channel, Channel("slack", "T1", key, key, "public"))
    yield Store(db)
    await db.close()
