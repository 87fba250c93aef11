"""The index on SQLite: FTS5 says which entries hold a term, and numpy does the rest."""

import struct
import threading
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlalchemy import bindparam, delete, select, text

from tagmate.recall.index import Array, Candidates, Entry, Query
from tagmate.recall.tables import entries, shelves, vectors
from tagmate.recall.terms import speaker_terms, stopword_terms, terms
from tagmate.store.database import Tx, upsert

if TYPE_CHECKING:
    from tagmate.recall.sqlite.timeline import Timeline

# What the first pass needs of every entry, packed so that a whole shelf loads at once.
# A document's thread is negative.
TRAITS = {"id": "q", "at": "d", "thread": "q", "size": "H", "flags": "B"}
_PACK = struct.Struct("<" + "".join(TRAITS.values())).pack
_KEPT_ENTRIES = 500_000  # In memory, over all channels: about 100 bytes each.

_LAST_ID = text("SELECT seq FROM sqlite_sequence WHERE name = 'recall_entries'")
_MERGE = text("INSERT INTO recall_words (recall_words, rank) VALUES ('merge', :pages)")
_MERGE_PAGES = 100
_CHANGES = text("SELECT total_changes()")
_NEW = upsert(shelves)
_SHELVE = _NEW.on_conflict_do_update(
    index_elements=["channel_id", "kind"], set_={"newest": _NEW.excluded.newest}
).returning(shelves.c.id)
_REMOVE = delete(entries).where(entries.c.origin == bindparam("gone"))
_LIVE = select(entries.c.id).where(entries.c.id.in_(bindparam("ids", expanding=True)))
_PUT_VECTOR = vectors.insert().prefix_with("OR REPLACE")


class SqliteIndex:
    def __init__(self) -> None:
        self._timelines: dict[tuple[int, frozenset[str]], Timeline] = {}
        self._lock = threading.Lock()

    def add(self, tx: Tx, channel_id: int, kind: str, new: Sequence[Entry]) -> None:
        last = row.seq if (row := tx.one(_LAST_ID)) else 0
        which = {"channel_id": channel_id, "kind": kind, "newest": last + len(new)}
        shelf_id = tx.one(_SHELVE, which).id
        rows, words, prefix = [], [], f" {shelf_id}x"
        for entry_id, entry in enumerate(new, last + 1):
            found = terms(entry.text)
            held = {*(found or stopword_terms(entry.text)), *speaker_terms(entry.name)}
            thread = entry.thread.encode()
            where = zlib.crc32(thread) << 31 ^ zlib.adler32(thread) if entry.origin > 0 else -1
            traits = _PACK(entry_id, entry.at, where, min(len(found), 0xFFFF), entry.flags)
            rows.append((entry_id, shelf_id, entry.origin, traits))
            words.append((entry_id, prefix.join(("", *held))))
        run = tx.connection.exec_driver_sql
        run("INSERT INTO recall_entries VALUES (?, ?, ?, ?)", rows)
        run("INSERT INTO recall_words (rowid, terms) VALUES (?, ?)", words)

    def add_vectors(self, tx: Tx, shelf_id: int, entry_ids: Sequence[int], rows: Array) -> None:
        from tagmate.recall.sqlite.first_pass import pack_bytes, pack_signs

        live = {row.id for row in tx.all(_LIVE, {"ids": entry_ids})}
        values = [
            {"entry_id": n, "shelf_id": shelf_id, "signs": signs.tobytes(), "vector": row.tobytes()}
            for n, signs, row in zip(entry_ids, pack_signs(rows), pack_bytes(rows), strict=True)
            if n in live
        ]
        if values:
            tx.run(_PUT_VECTOR, values)

    def remove(self, tx: Tx, origins: Sequence[int]) -> None:
        if origins:
            tx.run(_REMOVE, [{"gone": origin} for origin in origins])

    def candidates(self, tx: Tx, channel_id: int, query: Query) -> Candidates | None:
        from tagmate.recall.sqlite.first_pass import candidates

        timeline = self._timeline(channel_id, query.kinds)
        with timeline.lock:  # The snapshot begins in here, so it is never older than the timeline.
            timeline.refresh(tx)
            if query.vector is not None:
                timeline.refresh_signs(tx, query.model, len(query.vector))
            return candidates(tx, timeline, query) if len(timeline) > 1 else None

    def scrub(self, tx: Tx, first: bool) -> bool:
        # A negative count starts merging all segments into one, and a positive one goes on.
        before = tx.one(_CHANGES)[0]
        tx.run(_MERGE, {"pages": -_MERGE_PAGES if first else _MERGE_PAGES})
        return bool(tx.one(_CHANGES)[0] - before > 1)

    def _timeline(self, channel_id: int, kinds: frozenset[str]) -> "Timeline":
        from tagmate.recall.sqlite.timeline import Timeline

        key, kept = (channel_id, kinds), self._timelines
        with self._lock:
            timeline = kept.pop(key, None) or Timeline(channel_id, kinds)
            if len(timeline) == 1:
                while sum(map(len, kept.values())) > _KEPT_ENTRIES:
                    del kept[next(iter(kept))]  # The one searched longest ago.
            kept[key] = timeline
        return timeline
