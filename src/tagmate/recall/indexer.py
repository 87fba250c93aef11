"""Keeping the index up with the store, in short steps that leave room for replies."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence

import structlog

from tagmate.core.errors import TagmateError
from tagmate.core.search import MESSAGE, Embedder
from tagmate.recall import queue
from tagmate.recall.embedding.local import Progress
from tagmate.store.database import Database, Row, StoreError

log = structlog.get_logger()

Choose = Callable[[int], Awaitable[Embedder | None]]  # A channel's embedder.

EVERY_SECONDS = 3.0
SURVEY_SECONDS = 60.0  # How soon a channel's new model is noticed, and a failed one tried again.
# New messages wait this long for their vectors, which are far cheaper in batches. Meanwhile they
# are found by their words, and are in the prompt's window.
GATHER_SECONDS = 60.0
_WORDS_BATCH, _VECTORS_BATCH = 100, 64
_BULK = 4000


class Indexer:
    def __init__(self, db: Database, choose: Choose | None) -> None:
        self._db, self._choose = db, choose
        self._resting: set[int] = set()  # Channels whose embedder failed since the last survey.
        self._reported: set[str] = set()

    async def keep_words(self) -> None:
        while True:
            await asyncio.sleep(EVERY_SECONDS)
            try:
                more = bool(await self._db.read(queue.pending_channel))
                while more:
                    began = time.monotonic()
                    more = await self._db.write(queue.index_some, _WORDS_BATCH)
                    await asyncio.sleep(2 * (time.monotonic() - began))
            except Exception as error:
                self._report(error)

    async def keep_vectors(self) -> None:
        """Shelves take turns, so that a new fact never waits for a long history."""
        surveyed, behind = -SURVEY_SECONDS, list[Row]()
        due: dict[int, float] = {}
        while self._choose:
            await asyncio.sleep(0 if behind else EVERY_SECONDS)
            if survey := time.monotonic() - surveyed > SURVEY_SECONDS:
                surveyed = time.monotonic()
                self._resting.clear()
            try:
                shelves = await self._db.read(queue.all_shelves, only_behind=not survey)
            except StoreError as error:
                shelves = []
                self._report(error)
            now = time.monotonic()
            waiting = (s.id for s in shelves if s.kind == MESSAGE and s.newest > s.embedded)
            due = {shelf_id: due.get(shelf_id, now + GATHER_SECONDS) for shelf_id in waiting}
            behind = [s for s in shelves if due.get(s.id, now) <= now and await self._turn(s)]
            for shelf in shelves:
                if due.get(shelf.id, now) < now and shelf not in behind:
                    del due[shelf.id]  # It has caught up, so what comes next gathers anew.

    async def catch_up(self, channel_id: int) -> None:
        """Before a search: what was just said must be found. A long backlog is not waited for."""
        for _ in range(20):
            if not await self._db.read(queue.pending_channel, channel_id):
                break
            await self._db.write(queue.index_pending, channel_id, _WORDS_BATCH)

    async def finish_words(self, progress: Progress) -> None:
        done, total = 0, await self._db.read(queue.count_pending)
        while channel_id := await self._db.read(queue.pending_channel):
            done += await self._db.write(queue.index_pending, channel_id, _BULK)
            progress("Indexing words", done, max(done, total))

    async def finish_vectors(self, progress: Progress) -> list[str]:
        """Returns why any are still missing."""
        work, problems = [], []
        for shelf in await self._db.read(queue.all_shelves):
            try:
                if self._choose and (embedder := await self._choose(shelf.channel_id)):
                    count = await self._db.read(queue.count_unembedded, shelf, embedder.name)
                    work.append((shelf, embedder, count))
            except TagmateError as error:
                problems.append(str(error))
        done, total = 0, sum(count for *_, count in work)
        for shelf, embedder, _ in work:
            try:
                while count := await self._embed(shelf, embedder, min(os.cpu_count() or 1, 4)):
                    done += count
                    progress("Indexing meaning", done, max(done, total))
            except TagmateError as error:
                problems.append(str(error))
        return list(dict.fromkeys(problems))

    async def finish_channels(self, channel_ids: Sequence[int]) -> None:
        for channel_id in channel_ids:
            while await self._db.read(queue.pending_channel, channel_id):
                await self._db.write(queue.index_pending, channel_id, _WORDS_BATCH * 5)
        for channel_id in channel_ids:
            if self._choose and (embedder := await self._choose(channel_id)):
                for shelf in await self._db.read(queue.shelves_of, channel_id):
                    while await self._embed(shelf, embedder, 1):
                        pass

    async def _turn(self, shelf: Row) -> bool:
        """Whether there may be more to do."""
        if not self._choose or shelf.channel_id in self._resting:
            return False
        try:
            if not (embedder := await self._choose(shelf.channel_id)):
                self._resting.add(shelf.channel_id)
            elif shelf.model != embedder.name or shelf.newest > shelf.embedded:
                return await self._embed(shelf, embedder, 1) == _VECTORS_BATCH
        except Exception as error:
            self._resting.add(shelf.channel_id)
            self._report(error)
        return False

    async def _embed(self, shelf: Row, embedder: Embedder, batches: int) -> int:
        size, model = _VECTORS_BATCH, embedder.name
        shelf, texts = await self._db.read(queue.unembedded, shelf.id, model, size * batches)
        listed = list(texts.values())
        parts = await asyncio.gather(
            *(embedder.passages(listed[n : n + size]) for n in range(0, len(listed), size))
        )
        if texts or (shelf.model, shelf.embedded) != (model, shelf.newest):
            await self._db.write(queue.store_vectors, shelf, model, list(texts), parts)
        return len(texts)

    def _report(self, error: Exception) -> None:
        if str(error) not in self._reported:
            self._reported.add(str(error))
            unexpected = None if isinstance(error, TagmateError) else error
            log.warning("the search index is behind", cause=str(error), exc_info=unexpected)
