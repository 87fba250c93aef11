"""Full-text search says which entries hold a term, and pgvector compares the vectors.

There is no approximate vector index: it would filter by channel only after its search, and so find
little in a small channel of a large table.
"""

from collections.abc import Sequence

from sqlalchemy import text

from tagmate.recall.index import Array
from tagmate.store.database import Tx, dumps

_TAKE = text("SELECT setval('recall_entries_id_seq', nextval('recall_entries_id_seq') + :more)")
_ADD = text("""
    WITH new AS (
        SELECT * FROM unnest(
            CAST(:ids AS bigint[]), CAST(:shelves AS bigint[]), CAST(:origins AS bigint[]),
            CAST(:traits AS bytea[]), CAST(:terms AS tsvector[])
        ) AS new (id, shelf, origin, traits, terms)
    ), entries AS (INSERT INTO recall_entries SELECT id, shelf, origin, traits FROM new)
    INSERT INTO recall_words SELECT id, terms FROM new""")
_ADD_VECTORS = text("""
    INSERT INTO recall_vectors SELECT * FROM unnest(
        CAST(:ids AS bigint[]), CAST(:shelves AS bigint[]), CAST(:signs AS bytea[]),
        CAST(:vectors AS halfvec[])
    ) ON CONFLICT (entry_id) DO UPDATE SET signs = excluded.signs, vector = excluded.vector""")
# The filter is apart from the search, so that the planner can only use the index of terms.
_HOLDERS = text("""
    SELECT string_agg(CAST(rowid AS text), ',') FILTER (WHERE rowid > :after)
    FROM recall_words WHERE terms @@ CAST(:terms AS tsquery)""")
_COSINES = text("""
    SELECT entry_id, 1 - (vector <=> CAST(:vector AS halfvec))
    FROM recall_vectors WHERE entry_id = ANY(CAST(:ids AS bigint[]))""")
_SHELVED = text("""
    SELECT entry_id, CAST(vector AS text) FROM recall_vectors
    WHERE shelf_id = :shelf AND entry_id > :after AND entry_id <= :last""")


def take_ids(tx: Tx, count: int) -> int:
    return int(tx.one(_TAKE, {"more": count - 1})[0]) - count + 1


def add(tx: Tx, entries: Sequence[tuple[int, int, int, bytes]], terms: Sequence[str]) -> None:
    ids, shelves, origins, traits = map(list, zip(*entries, strict=True))
    columns = {"ids": ids, "shelves": shelves, "origins": origins, "traits": traits}
    tx.run(_ADD, columns | {"terms": list(terms)})


def add_vectors(tx: Tx, rows: Sequence[tuple[int, int, bytes, Array]]) -> None:
    ids, shelves, signs, vectors = map(list, zip(*rows, strict=True))
    written = [dumps(vector.tolist()) for vector in vectors]
    tx.run(_ADD_VECTORS, {"ids": ids, "shelves": shelves, "signs": signs, "vectors": written})


def holders(tx: Tx, terms: Sequence[str], after: int) -> str | None:
    found: str | None = tx.one(_HOLDERS, {"terms": " | ".join(terms), "after": after})[0]
    return found


def cosines(tx: Tx, ids: Sequence[int], vector: Array) -> tuple[list[int], Array]:
    import numpy as np

    rows = tx.all(_COSINES, {"ids": list(ids), "vector": dumps(vector.tolist())})
    return [row[0] for row in rows], np.array([row[1] for row in rows], np.float32)


def vectors_of(tx: Tx, shelf_id: int, after: int, last: int) -> dict[int, Array]:
    import numpy as np

    rows = tx.all(_SHELVED, {"shelf": shelf_id, "after": after, "last": last})
    return {row[0]: np.fromstring(row[1][1:-1], sep=",").astype(np.int8) for row in rows}


def scrub(tx: Tx, first: bool) -> bool:
    """Vacuuming does it, and can't be part of a transaction."""
    return False
