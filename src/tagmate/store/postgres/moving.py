"""Moving a SQLite installation to PostgreSQL: one transaction, read back before it commits."""

import hashlib
import sqlite3
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import orjson
import psycopg
from psycopg.sql import SQL, Identifier
from sqlalchemy import MetaData

from tagmate.store import postgres
from tagmate.store.connections import connect
from tagmate.store.database import StoreError

Target = psycopg.Connection[Any]
Convert = Callable[[Any], object]

_OURS = {"alembic_version", "commits"}
_COLUMNS = """
    SELECT column_name, udt_name, column_default LIKE 'nextval%%' FROM information_schema.columns
    WHERE table_schema = %s AND table_name = %s ORDER BY ordinal_position"""
# A value as it is written, and as it reads back: both in one spelling, so they can be compared.
_WRITTEN: dict[str, Convert] = {
    "bool": bool,
    "float8": float,
    "text": lambda value: value.replace("\0", "\ufffd"),
    "tsvector": lambda terms: " ".join(sorted(set(terms.split()))),
    "halfvec": lambda packed: orjson.dumps(array("b", packed).tolist()).decode(),
}
_READ: dict[str, Convert] = {"tsvector": lambda terms: terms.replace("'", "")}


def move(path: Path, url: str, progress: Callable[[str, int], None]) -> None:
    """Both are migrated. The file is only read, and nobody can write to it meanwhile."""
    with (
        closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as source,
        postgres.session(url) as connection,
    ):
        tables, target = _tables(path), cast(Target, connection.connection.driver_connection)
        source.execute("BEGIN IMMEDIATE")
        try:
            with target.transaction():
                target.execute("SELECT pg_advisory_xact_lock(%s)", (postgres.WRITE_LOCK,))
                for table in tables:
                    _clear_for(target, table)
                for table in tables:
                    progress(table, _move(source, target, table))
                for table in tables:
                    target.execute(SQL("ALTER TABLE {} ENABLE TRIGGER USER").format(_named(table)))
                    target.execute(SQL("ANALYZE {}").format(_named(table)))
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"Nothing was moved: {cause}.") from None


def _tables(path: Path) -> list[str]:
    """Those that others refer to come first."""
    engine, found = connect(path), MetaData()
    found.reflect(engine, only=lambda name, _: not name.startswith("recall_words_"))  # FTS5's own.
    engine.dispose()
    return [table.name for table in found.sorted_tables if table.name not in _OURS]


def _named(table: str) -> Identifier:
    return Identifier(postgres.SCHEMA, table)


def _clear_for(target: Target, table: str) -> None:
    if target.execute(SQL("SELECT 1 FROM {} LIMIT 1").format(_named(table))).fetchone():
        raise StoreError(
            f"That database already holds Tagmate's data, in {table}. Use another, or empty it "
            f"with: DROP SCHEMA {postgres.SCHEMA} CASCADE;"
        )
    # What the triggers would derive is moved too.
    target.execute(SQL("ALTER TABLE {} DISABLE TRIGGER USER").format(_named(table)))


def _move(source: sqlite3.Connection, target: Target, table: str) -> int:
    columns = target.execute(_COLUMNS, (postgres.SCHEMA, table)).fetchall()
    names, kinds = SQL(", ").join(Identifier(c[0]) for c in columns), [c[1] for c in columns]
    rows = source.execute(SQL("SELECT {} FROM {}").format(names, Identifier(table)).as_string())
    sent, stored = _Digest(), _Digest()
    with target.cursor().copy(SQL("COPY {} ({}) FROM STDIN").format(_named(table), names)) as copy:
        for row in _converted(rows, kinds, _WRITTEN):
            sent.add(row)
            copy.write_row(row)
    with target.cursor(f"check_{table}") as cursor:
        cursor.itersize = 2000
        cursor.execute(SQL("SELECT {} FROM {}").format(names, _named(table)))
        for row in _converted(cursor, kinds, _READ):
            stored.add(row)
    if vars(sent) != vars(stored):
        raise StoreError(f"Nothing was moved: the table {table} did not read back as written.")
    for name, _, serial in columns:
        if serial:
            _continue_ids(source, target, table, name)
    return sent.rows


def _continue_ids(source: sqlite3.Connection, target: Target, table: str, column: str) -> None:
    """The id of a deleted row must not come back: other rows may still name it."""
    used = source.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).fetchone()
    query = SQL(
        "SELECT setval(pg_get_serial_sequence(%s, %s), greatest(max({}), %s) + 1, false) FROM {}"
    ).format(Identifier(column), _named(table))
    target.execute(query, (f"{postgres.SCHEMA}.{table}", column, used[0] if used else 0))


def _converted(
    rows: Iterable[Sequence[Any]], kinds: Sequence[str], how: dict[str, Convert]
) -> Iterator[list[Any]]:
    changes = [(position, how[kind]) for position, kind in enumerate(kinds) if kind in how]
    for row in map(list, rows):
        for position, change in changes:
            if row[position] is not None:
                row[position] = change(row[position])
        yield row


class _Digest:
    """Of rows in any order."""

    def __init__(self) -> None:
        self.rows = self.total = 0

    def add(self, row: list[Any]) -> None:
        self.rows += 1
        self.total += int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=16).digest())
