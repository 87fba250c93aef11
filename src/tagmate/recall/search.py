"""The search as the rest of Tagmate uses it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary

from tagmate.core.chat import MENTION
from tagmate.core.errors import TagmateError
from tagmate.core.search import MESSAGE, Embedder, Hit
from tagmate.core.tasks import Tasks
from tagmate.recall import queue
from tagmate.recall.embedding.local import Progress
from tagmate.recall.index import Array
from tagmate.recall.indexer import Indexer
from tagmate.recall.shelving import Timelines
from tagmate.store.database import Database, Tx

if TYPE_CHECKING:
    from tagmate.recall.deck import Deck

__all__ = ["KINDS", "Embedders", "Progress", "Search"]

KINDS = (MESSAGE, "fact", "source")
MAX_QUERY = 2000  # Characters; the rest is ignored.
# How long a query's vector is waited for, before going by words.
RANK_SECONDS, FIND_SECONDS = 0.1, 3.0
_KEPT_CARDS = 20_000  # In memory, over all channels: about 3 kB each.
KEPT_SECONDS = 900.0  # Since its last use, so that no erased text stays in memory for long.

_Meaning = tuple["Array | None", float]  # A vector, and the cosine of unrelated texts.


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
        self._decks: dict[int, Deck] = {}
        self._expiries: dict[int, asyncio.TimerHandle] = {}
        self._asked = WeakKeyDictionary[object, tuple[object, _Meaning]]()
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
        """Of one kind of document."""
        if (deck := await self._db.read(self._deck, channel_id, kind)) is not None:
            self._keep(deck.shelf.id)
        if not deck:
            return []
        text, task = _usable(text), asyncio.current_task()
        asked = channel_id, deck.shelf.model, " ".join(MENTION.sub(" ", text).split())[:400]
        assert task
        # A run ranks facts and then skills by the same request, which is embedded once.
        if task not in self._asked or self._asked[task][0] != asked:
            self._asked[task] = asked, await self._meaning(*asked)
        return deck.best(text, *self._asked[task][1], limit)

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

    async def _meaning(self, channel_id: int, model: str, text: str) -> _Meaning:
        if (embedder := await self._embedder(channel_id, [model])) and embedder.instant:
            return await _embed(embedder, text, RANK_SECONDS), embedder.floor
        return None, 0

    def _keep(self, shelf_id: int) -> None:
        def drop() -> None:
            del self._expiries[shelf_id]
            self._decks = {n: deck for n, deck in self._decks.items() if n != shelf_id}

        if expiry := self._expiries.get(shelf_id):
            expiry.cancel()
        self._expiries[shelf_id] = asyncio.get_running_loop().call_later(KEPT_SECONDS, drop)

    def _deck(self, tx: Tx, channel_id: int, kind: str) -> "Deck | None":
        shelf = next((s for s in queue.shelves_of(tx, channel_id) if s.kind == kind), None)
        if shelf is None:
            return None
        deck = self._decks.get(shelf.id)
        if deck is None or deck.shelf != shelf:
            from tagmate.recall.deck import Deck  # It loads numpy.

            deck = Deck(tx, shelf, deck)
            kept = self._decks.copy()  # Other threads may be reading it.
            kept.pop(shelf.id, None)
            while sum(map(len, kept.values())) > _KEPT_CARDS:
                del kept[next(iter(kept))]
            self._decks = kept | {shelf.id: deck}
        return deck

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
