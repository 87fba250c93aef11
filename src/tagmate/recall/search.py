"""The search as the rest of Tagmate uses it."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Self

from tagmate.config.settings import Settings
from tagmate.core.search import MESSAGE, Hit
from tagmate.recall import index
from tagmate.store.database import Database, Tx

if TYPE_CHECKING:
    from tagmate.recall.timeline import Timeline

Progress = Callable[[str, int, int], object]  # The stage, how much is done, and of how much.

KINDS = (MESSAGE, "fact", "source")


class Search:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._timelines: dict[int, Timeline] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._timelines.clear()

    async def find(
        self,
        channel_id: int,
        query: str,
        *,
        kinds: Collection[str] = KINDS,
        limit: int = 10,
        without: Collection[int] = (),
        zone: tzinfo = UTC,
    ) -> list[Hit]:
        for _ in range(10):
            if MESSAGE not in kinds or not await self._db.read(index.pending_channel, channel_id):
                break
            await self._db.write(index.index_pending, channel_id, 200)

        def read(tx: Tx) -> list[Hit]:
            from tagmate.recall import candidates, ranking, timeline

            known = self._timelines.setdefault(channel_id, timeline.Timeline(channel_id))
            asked = candidates.Query(query[:2000], kinds, limit, datetime.now(zone), without)
            return ranking.find(tx, known, asked)

        return await self._db.read(read)

    async def rank(self, channel_id: int, kind: str, text: str, limit: int = 10) -> list[Hit]:
        return await self.find(channel_id, text, kinds=[kind], limit=limit)

    async def finish(self, progress: Progress | None = None, *, vectors: bool = True) -> None:
        done, total = 0, await self._db.read(index.count_pending)
        while channel_id := await self._db.read(index.pending_channel):
            done += await self._db.write(index.index_pending, channel_id, 4000)
            if progress:
                progress("Indexing words", done, max(done, total))
