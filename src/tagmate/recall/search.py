"""The search as the rest of Tagmate uses it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Protocol

from tagmate.core.errors import TagmateError
from tagmate.core.search import MESSAGE, Embedder, Hit
from tagmate.core.tasks import Tasks
from tagmate.recall import queue
from tagmate.recall.embedding.local import Progress
from tagmate.recall.index import Array
from tagmate.recall.indexer import Indexer
from tagmate.recall.shelving import Timelines
from tagmate.store.database import Database, Tx

__all__ = ["KINDS", "Embedders", "Progress", "Search"]

KINDS = (MESSAGE, "fact", "source")
MAX_QUERY = 2000  # Characters; the rest is ignored.
# How long a query's vector is waited for, before going by words.
RANK_SECONDS, FIND_SECONDS = 0.1, 3.0


class Embedders(Protocol):
    progress: Progress | None  # Told of downloads.

    async def of(self, channel_id: int) -> Embedder | None:
        """Raises ConfigError if the channel's choice can't be used."""

    async def close(self) -> None: ...


class Search:
    def __init__(self, db: Database, embedders: Embedders | None = None) -> None:
        self._db, self._embedders = db, embedders
        self._indexer = Indexer(db, embedders.of if embedders else None)
        self._timelines = Timelines()
        self._tasks = Tasks()
        self._large = asyncio.Lock()  # Searches must not take every reader from the replies.
        # Has the last word on hits from sources, and may add some. Without it there are none.
        self.screen: Callable[[int, str, list[Hit]], Awaitable[list[Hit]]] | None = None

    def start(self) -> None:
        """Index in the background from now on."""
        self._tasks.start(self._indexer.keep_words(), "index words")
        self._tasks.start(self._indexer.keep_vectors(), "index meaning")

    async def close(self) -> None:
        await self._tasks.drain(0)
        if self._embedders:
            await self._embedders.close()

    async def find(
        self,
        channel_id: int,
        query: str,
        *,
        kinds: Collection[str] = KINDS,
        limit: int = 10,
        without: Collection[int] = (),
        zone: tzinfo = UTC,
        patient: bool = False,
    ) -> list[Hit]:
        """`without` names messages to leave out. `patient` waits for a cold embedder."""
        query = _usable(query)
        if MESSAGE in kinds:
            await self._indexer.catch_up(channel_id)
        vector = None
        embedder = await self._embedder(channel_id, await self._models(channel_id, kinds))
        if embedder and (patient or embedder.wake()):
            vector = await _embed(embedder, query, None if patient else FIND_SECONDS)
        async with self._large:
            asked = channel_id, query, kinds, limit, vector, embedder
            hits = await self._db.read(self._read, *asked, without, zone)
        if "source" in kinds and self.screen:
            return (await self.screen(channel_id, query, hits))[:limit]
        return [hit for hit in hits if hit.kind != "source"]

    async def rank(self, channel_id: int, kind: str, text: str, limit: int = 10) -> list[Hit]:
        if not (models := await self._models(channel_id, [kind])):
            return []
        text, vector = _usable(text), None
        if (embedder := await self._embedder(channel_id, models)) and embedder.instant:
            vector = await _embed(embedder, text[:400], RANK_SECONDS)
        return await self._db.read(self._read, channel_id, text, [kind], limit, vector, embedder)

    async def finish(self, progress: Progress | None = None, *, vectors: bool = True) -> list[str]:
        """Index everything now. Returns why any vectors are still missing."""
        progress = progress or (lambda *_: None)
        await self._indexer.finish_words(progress)
        if not (vectors and self._embedders):
            return []
        self._embedders.progress = progress
        try:
            return await self._indexer.finish_vectors(progress)
        finally:
            self._embedders.progress = None

    async def finish_channels(self, channel_ids: Sequence[int]) -> None:
        """Index these now, words first: for a process that does none in the background.

        Raises TagmateError if an embedder fails.
        """
        await self._indexer.finish_channels(channel_ids)

    async def _models(self, channel_id: int, kinds: Collection[str]) -> set[str]:
        shelves = await self._db.read(queue.shelves_of, channel_id)
        return {shelf.model for shelf in shelves if shelf.kind in kinds}

    async def _embedder(self, channel_id: int, models: Collection[str]) -> Embedder | None:
        """The channel's, if there are vectors of its making to compare with."""
        with contextlib.suppress(TagmateError):  # The indexer and `doctor` report it.
            if self._embedders and any(models):
                embedder = await self._embedders.of(channel_id)
                return embedder if embedder and embedder.name in models else None
        return None

    def _read(
        self,
        tx: Tx,
        channel_id: int,
        text: str,
        kinds: Collection[str],
        limit: int,
        vector: Array | None,
        embedder: Embedder | None,
        without: Collection[int] = (),
        zone: tzinfo = UTC,
    ) -> list[Hit]:
        from tagmate.recall import ranking  # It loads numpy, which is best done off the loop.

        model, floor = (embedder.name, embedder.floor) if embedder else ("", 0)
        query = ranking.parse(text, datetime.now(zone), kinds, limit, without, vector, model)
        found = self._timelines.candidates(tx, channel_id, query)
        return ranking.best(query, found, floor) if found else []


def _usable(query: str) -> str:
    return query.strip()[:MAX_QUERY].encode(errors="replace").decode()


async def _embed(embedder: Embedder, text: str, seconds: float | None) -> Array | None:
    with contextlib.suppress(TagmateError, TimeoutError):
        async with asyncio.timeout(seconds):
            vector: Array | None = await embedder.query(text) if text else None
            return vector
    return None
