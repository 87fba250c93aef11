"""FTS5 says which entries hold a term, and numpy compares the vectors."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select, text

from tagmate.recall.index import Array
from tagmate.recall.tables import vectors
from tagmate.store.database import Tx

_LAST_ID = text("SELECT seq FROM sqlite_sequence WHERE name = 'recall_entries'")
_HOLDERS = text(
    "SELECT group_concat(rowid) FROM recall_words WHERE recall_words MATCH :term AND rowid > :after"
)
_v = vectors.c
_SHELVED = select(_v.entry_id, _v.vector)
_VECTORS = _SHELVED.where(_v.entry_id.in_(bindparam("ids", expanding=True)))


def take_ids(tx: Tx, count: int) -> int:
    return int(row.seq) + 1 if (row := tx.one(_LAST_ID)) else 1


def add(tx: Tx, entries: Sequence[tuple[int, int, int, bytes]], terms: Sequence[str]) -> None:
    run = tx.connection.exec_driver_sql
    run("INSERT INTO recall_entries VALUES (?, ?, ?, ?)", list(entries))
    words = [(entry[0], held) for entry, held in zip(entries, terms, strict=True)]
    run("INSERT INTO recall_words (rowid, terms) VALUES (?, ?)", words)


def add_vectors(tx: Tx, rows: Sequence[tuple[int, int, bytes, Array]]) -> None:
    packed = [(*row[:3], row[3].tobytes()) for row in rows]
    tx.connection.exec_driver_sql("REPLACE INTO recall_vectors VALUES (?, ?, ?, ?)", packed)


def holders(tx: Tx, terms: Sequence[str], after: int) -> str | None:
    either = " OR ".join(f'"{term}"' for term in terms)
    found: str | None = tx.one(_HOLDERS, {"term": either, "after": after})[0]
    return found


def cosines(tx: Tx, ids: Sequence[int], vector: Array) -> tuple[list[int], Array]:
    import numpy as np

    rows = tx.all(_VECTORS, {"ids": ids})
    packed = np.frombuffer(b"".join(row[1] for row in rows), np.int8)
    stored = packed.reshape(len(rows), len(vector)).astype(np.float32)
    # Not a matrix product, which would wake a thread on every core.
    found = (stored * vector).sum(1) / np.linalg.norm(stored, axis=1).clip(1)
    return [row[0] for row in rows], found


def vectors_of(tx: Tx, shelf_id: int, after: int, last: int) -> dict[int, Array]:
    import numpy as np

    rows = tx.all(_SHELVED.where(_v.shelf_id == shelf_id, _v.entry_id.between(after + 1, last)))
    return {row[0]: np.frombuffer(row[1], np.int8) for row in rows}


def scrub(tx: Tx, first: bool) -> bool:
    """A negative count of pages starts merging all segments into one; a positive one goes on."""
    changes = text("SELECT total_changes()")
    merge = text("INSERT INTO recall_words (recall_words, rank) VALUES ('merge', :pages)")
    before = tx.one(changes)[0]
    tx.run(merge, {"pages": -100 if first else 100})
    return bool(tx.one(changes)[0] - before > 1)
