"""Reaching SQLite or PostgreSQL, and beginning and ending transactions there."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, cast

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from tagmate.core.errors import ConfigError
from tagmate.store import prepared


def connect(where: Path | str) -> Engine:
    """A path is a SQLite file, and a text the URL of a PostgreSQL database."""
    if isinstance(where, str):
        return postgres().connect(where)  # type: ignore[no-any-return]
    engine = create_engine(
        URL.create("sqlite", database=str(where)),
        # Transactions are begun by hand; other processes share the file, hence the timeout.
        connect_args={"isolation_level": None, "timeout": 30, "cached_statements": 512},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def postgres() -> ModuleType:
    try:
        return import_module("tagmate.store.postgres")
    except ImportError as error:
        raise ConfigError(
            f"PostgreSQL needs {error.name}. Install it: pip install 'tagmate[postgres]'."
        ) from None


def reason(error: DBAPIError) -> str:
    """Only the first line: the others may quote a row."""
    # A full disk ends the transaction, so undoing a savepoint then fails too, and would hide it.
    while error.orig and isinstance(error.orig.__context__, DBAPIError):
        error = error.orig.__context__
    return str(error.orig).strip().partition("\n")[0].rstrip(".")


class Transactions(Protocol):
    def open(self, *, reading: bool) -> AbstractContextManager[Connection]:
        """A transaction that has begun, and is undone unless committed. Writers go one by one."""

    def commit(self, connection: Connection) -> None:
        """Of a writer. It raises only if nothing was written."""


class Sqlite:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.writer = engine.connect()  # Always the same one, since it has the pages cached.

    @contextmanager
    def open(self, *, reading: bool) -> Iterator[Connection]:
        connection = self._engine.connect() if reading else self.writer
        driver = driver_of(connection)
        if not connection.in_transaction():
            connection.begin()  # Sends nothing. Without it, SQLAlchemy rolls back at any error.
        try:
            prepared.execute(driver, "BEGIN" if reading else "BEGIN IMMEDIATE")
            yield connection
        finally:
            if reading:
                connection.close()
            elif driver.in_transaction:
                connection.rollback()

    def commit(self, connection: Connection) -> None:
        prepared.execute(driver_of(connection), "COMMIT")


def driver_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)
