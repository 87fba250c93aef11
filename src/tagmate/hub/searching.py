"""The one search, over several rooms. With no server running, indexing is done on demand."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter
from sqlalchemy import exists, select

from tagmate.config.channels import ChannelFiles
from tagmate.config.policy import core_schemas
from tagmate.core.errors import TagmateError
from tagmate.hub.posts import Posted, detailed_with, posts_by_id
from tagmate.hub.rooms import Room
from tagmate.hub.tables import rooms as room_rows
from tagmate.recall import MESSAGE, Hit, Search
from tagmate.runtime.embedders import ChannelEmbedders, is_off
from tagmate.store.database import Tx
from tagmate.store.schema import messages

if TYPE_CHECKING:
    from tagmate.hub.session import Hub

PATIENCE = 8.0  # Seconds that a search waits for the index, which then goes on behind it.
ALIKE = 0.25  # The similarity from which a message with none of the words is a hit.
_SIFTED = 500  # Hits from each room, when a filter will drop some.


class _AnySection(dict[str, TypeAdapter[Any]]):
    """No plugin is loaded here to say what its section of tools.toml may hold."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> TypeAdapter[Any]:
        return TypeAdapter(Any)


class Finder:
    def __init__(self, hub: "Hub") -> None:
        self._hub, settings = hub, hub.settings
        self._indexing: dict[tuple[int, ...], asyncio.Task[str]] = {}
        if hub.services:
            self.search = hub.services.search
        elif is_off(settings.tagmate_embeddings):
            self.search = Search(hub.db)
        else:
            files = ChannelFiles(settings, _AnySection(core_schemas()))
            self.search = Search(hub.db, ChannelEmbedders(settings, hub.db, files, None))

    async def find(
        self,
        rooms: Sequence[Room],
        query: str,
        limit: int,
        keep: Callable[[Posted], bool] | None = None,
    ) -> tuple[list[Posted], str]:
        """The best first, and a remark if some could not be searched in full."""
        used = await self._hub.db.read(_not_empty, rooms)
        remark, hits = await self._index(used), list[Hit]()
        most = _SIFTED if keep else limit * 2
        for channel_id in used:
            hits += await self.search.find(
                channel_id, query, kinds=[MESSAGE], limit=most, patient=not remark
            )
        cut = len(hits) >= most
        hits = [hit for hit in hits if hit.coverage or (hit.similarity or 0) >= ALIKE]
        ids = [hit.message_id or 0 for hit in sorted(hits, key=_merit, reverse=True)[: most * 4]]
        stored = {post.id: post for post in await self._hub.db.read(posts_by_id, ids)}
        notes = {room.channel_id for room in rooms if room.kind == "notes"}
        since = self._hub.rules.kept_since

        def kept(posts: Iterable[Posted]) -> list[Posted]:
            return list(filter(keep, (p for p in posts if p.at >= since or p.channel_id in notes)))

        found = kept(stored[number] for number in ids if number in stored)
        if keep and len(found) < limit and cut:  # Common words must not hide what a filter picks.
            rest = await self._hub.db.read(detailed_with, used, query)
            found += kept(post for post in rest if post.id not in stored)
        return found[:limit], remark

    async def _index(self, channel_ids: tuple[int, ...]) -> str:
        self._indexing = {ids: task for ids, task in self._indexing.items() if not task.done()}
        if not (task := self._indexing.get(channel_ids)):
            task = self._hub.tasks.start(self._finish(channel_ids), "hub index")
            self._indexing[channel_ids] = task
        await asyncio.wait([task], timeout=PATIENCE)
        return task.result() if task.done() else "Still indexing, so a later search may find more."

    async def _finish(self, channel_ids: Sequence[int]) -> str:
        try:
            await self.search.finish_channels(channel_ids)
        except TagmateError as error:
            return f"Searched by words alone. {error}"
        return ""


def _not_empty(tx: Tx, rooms: Sequence[Room]) -> tuple[int, ...]:
    key = room_rows.c.channel_id
    used = exists().where(messages.c.channel_id == key)
    found = select(key).where(key.in_([room.channel_id for room in rooms]), used).order_by(key)
    return tuple(row[0] for row in tx.all(found))


def _merit(hit: Hit) -> tuple[float, float]:
    """A score compares hits of one room, so across rooms it only settles near ties."""
    return hit.coverage + 1.5 * (hit.similarity or 0) + hit.score / 100, hit.at
