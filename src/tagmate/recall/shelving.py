"""The index: adding and removing entries, and the timelines of the channels that were searched."""

import struct
import threading
import zlib
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from sqlalchemy import bindparam, delete, select

from tagmate.recall.dialects import dialect_of
from tagmate.recall.index import Array, Candidates, Entry, Query
from tagmate.recall.tables import entries, shelves
from tagmate.recall.terms import speaker_terms, stopword_terms, terms
from tagmate.store.database import Tx, upsert

if TYPE_CHECKING:
    from tagmate.recall.timeline import Timeline

# What the first pass needs of every entry, packed so that a whole shelf loads at once.
# A document's thread is negative.
TRAITS = {"id": "q", "at": "d", "thread": "q", "size": "H", "flags": "B"}
_PACK = struct.Struct("<" + "".join(TRAITS.values())).pack
_MOST_TERMS = 50_000  # Different ones in one text: what fits in PostgreSQL's tsvector.
_KEPT_ENTRIES = 500_000  # In memory, over all channels: about 100 bytes each.

_NEW = upsert(shelves)
_SHELVE = _NEW.on_conflict_do_update(
    index_elements=["channel_id", "kind"], set_={"newest": _NEW.excluded.newest}
).returning(shelves.c.id)
_REMOVE = delete(entries).where(entries.c.origin == bindparam("gone"))
_LIVE = select(entries.c.id).where(entries.c.id.in_(bindparam("ids", expanding=True)))


def add(tx: Tx, channel_id: int, kind: str, new: Sequence[Entry]) -> None:
    """Triggers remove a message's entry when it is edited or deleted."""
    first = dialect_of(tx).take_ids(tx, len(new))
    which = {"channel_id": channel_id, "kind": kind, "newest": first + len(new) - 1}
    shelf_id = tx.one(_SHELVE, which).id
    rows, words, prefix = [], [], f" {shelf_id}x"
    for entry_id, entry in enumerate(new, first):
        found = terms(entry.text)
        held = {*(found or stopword_terms(entry.text)), *speaker_terms(entry.name)}
        thread = entry.thread.encode()
        where = zlib.crc32(thread) << 31 ^ zlib.adler32(thread) if entry.origin > 0 else -1
        traits = _PACK(entry_id, entry.at, where, min(len(found), 0xFFFF), entry.flags)
        rows.append((entry_id, shelf_id, entry.origin, traits))
        words.append(prefix.join(("", *islice(held, _MOST_TERMS))))
    dialect_of(tx).add(tx, rows, words)


def add_vectors(tx: Tx, shelf_id: int, entry_ids: Sequence[int], rows: Array) -> None:
    """Replace any that these entries have, and skip entries that have gone."""
    from tagmate.recall.first_pass import pack_bytes, pack_signs

    live = {row.id for row in tx.all(_LIVE, {"ids": entry_ids})}
    packed = zip(entry_ids, pack_signs(rows), pack_bytes(rows), strict=True)
    if values := [(n, shelf_id, signs.tobytes(), row) for n, signs, row in packed if n in live]:
        dialect_of(tx).add_vectors(tx, values)


def remove(tx: Tx, origins: Sequence[int]) -> None:
    if origins:
        tx.run(_REMOVE, [{"gone": origin} for origin in origins])


class Timelines:
    def __init__(self) -> None:
        self._timelines: dict[tuple[int, frozenset[str]], Timeline] = {}
        self._lock = threading.Lock()

    def candidates(self, tx: Tx, channel_id: int, query: Query) -> Candidates | None:
        """Called first in its transaction."""
        from tagmate.recall.first_pass import candidates

        timeline = self._timeline(channel_id, query.kinds)
        with timeline.lock:  # The snapshot begins in here, so it is never older than the timeline.
            timeline.refresh(tx)
            if query.vector is not None:
                timeline.refresh_signs(tx, query.model, len(query.vector))
            return candidates(tx, timeline, query) if len(timeline) > 1 else None

    def _timeline(self, channel_id: int, kinds: frozenset[str]) -> "Timeline":
        from tagmate.recall.timeline import Timeline

        key, kept = (channel_id, kinds), self._timelines
        with self._lock:
            timeline = kept.pop(key, None) or Timeline(channel_id, kinds)
            if len(timeline) == 1:
                while sum(map(len, kept.values())) > _KEPT_ENTRIES:
                    del kept[next(iter(kept))]  # The one searched longest ago.
            kept[key] = timeline
        return timeline
