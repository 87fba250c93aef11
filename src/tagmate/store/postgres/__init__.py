"""The store on PostgreSQL. Everything is in one schema, and one process writes at a time."""

import contextlib
import secrets
import threading
from collections.abc import Iterator
from typing import Any

import psycopg
import structlog
from psycopg.adapt import Buffer, Loader
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from tagmate.core.errors import ConfigError
from tagmate.store.connections import reason
from tagmate.store.database import StoreError
from tagmate.store.migrate import revisions, upgrade
from tagmate.store.postgres import dialect

log = structlog.get_logger()

SCHEMA = "tagmate"
WRITE_LOCK = 0x7461676D61746501  # "tagmate", then a number for each lock.
# A process that freezes in a transaction holds up all others, until the server ends its session.
FROZEN_SECONDS = 10
_OPTIONS = {
    "application_name": "tagmate",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# pgvector may have been installed in any schema.
_SEARCH_PATH = f"""
    SELECT set_config('search_path', concat_ws(',', '{SCHEMA}', (
        SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')), false),
        set_config('jit', 'off', false)"""


class _Text(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        """PostgreSQL's text can't hold a NUL."""
        return super().dump(obj.replace("\0", "\ufffd"))


class _Number(Loader):
    def load(self, data: Buffer) -> float:
        """Sums come as decimals, which don't mix with floats."""
        written = bytes(data)
        return float(written) if b"." in written else int(written)


def address(url: str) -> URL:
    with contextlib.suppress(ArgumentError, ValueError):
        if (found := make_url(url)).get_backend_name().lower() in ("postgres", "postgresql"):
            return found.set(drivername=dialect.NAME)
    raise ConfigError("DATABASE_URL must be such as postgresql://user:password@host/database.")


def options(url: URL) -> dict[str, Any]:
    ours = {name: value for name, value in _OPTIONS.items() if name not in url.query}
    return ours | {"client_encoding": "utf8"}


def connect(url: str) -> Engine:
    found = address(url)
    engine = create_engine(
        found,
        connect_args=options(found),
        isolation_level="AUTOCOMMIT",  # Transactions are begun by hand.
        hide_parameters=True,
        use_native_hstore=False,
    )

    @event.listens_for(engine, "connect", insert=True)
    def configure(connection: psycopg.Connection[Any], _: object) -> None:
        connection.adapters.register_dumper(str, _Text)
        connection.adapters.register_loader("numeric", _Number)
        connection.execute(_SEARCH_PATH)
        connection.commit()

    return engine


def stored_revision(connection: Connection) -> str | None:
    run = connection.exec_driver_sql
    if not run(f"SELECT to_regclass('{SCHEMA}.alembic_version')").scalar():
        return None
    revision: str | None = run(f"SELECT version_num FROM {SCHEMA}.alembic_version").scalar()
    if revision and revision not in revisions():
        raise StoreError("The database was written by a newer Tagmate. Upgrade to open it.")
    return revision


@contextlib.contextmanager
def session(url: str) -> Iterator[Connection]:
    """One connection, for setting up and checking. It doesn't wait for a server that is away."""
    engine = connect(url)
    try:
        with engine.connect() as connection:
            yield connection
    except DBAPIError as error:
        raise StoreError(f"The PostgreSQL database can't be used: {reason(error)}.") from None
    finally:
        engine.dispose()


def migrate(url: str) -> None:
    with session(url) as connection:
        run = connection.exec_driver_sql
        if stored_revision(connection) != revisions()[-1]:
            run(f"BEGIN; SELECT pg_advisory_xact_lock({WRITE_LOCK})")  # Others start too.
            # All writers now wait for this, so it must not wait long itself, as for a pg_dump.
            run(f"SET LOCAL lock_timeout = '{FROZEN_SECONDS}s'")
            run("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            _prepare(connection)
            try:
                upgrade(connection, SCHEMA)
            except OperationalError as error:
                raise StoreError(
                    f"The database could not be brought up to date, and is unchanged: "
                    f"{reason(error)}. If a backup is running, start again once it ends."
                ) from None
            run("COMMIT")
        run("DELETE FROM commits WHERE at < now() - interval '7 days'")


def _prepare(connection: Connection) -> None:
    run = connection.exec_driver_sql
    if not run(f"SELECT to_regnamespace('{SCHEMA}')").scalar():
        run(f"CREATE SCHEMA {SCHEMA}")
    try:
        run(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA {SCHEMA}; SELECT NULL::halfvec")
    except DBAPIError as error:
        raise StoreError(
            f"Tagmate needs pgvector 0.7 or newer: {reason(error)}. Install it, then as a "
            "superuser run in this database: CREATE EXTENSION vector;"
        ) from None
    run(
        f"CREATE TABLE IF NOT EXISTS {SCHEMA}.commits"
        " (writer text PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL)"
    )


class Transactions:
    """While the server is away, a transaction waits for it."""

    def __init__(self, engine: Engine, closing: threading.Event) -> None:
        self._engine, self._closing = engine, closing
        self._writer, self._number = secrets.token_hex(8), 0

    def open(self, *, reading: bool) -> Connection:
        """A connection whose transaction has begun. A writer holds the lock."""
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        if not reading:
            self._number += 1
            begin = (
                "BEGIN ISOLATION LEVEL READ COMMITTED;"
                f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s';"
                f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
            )
        pause = 0.0
        while True:
            try:
                with contextlib.ExitStack() as stack:
                    connection = stack.enter_context(self._engine.connect())
                    connection.exec_driver_sql(begin)
                    stack.pop_all()
                    return connection
            except DBAPIError as error:
                away = error.connection_invalidated or isinstance(error, OperationalError)
                if not away or self._closing.wait(pause):
                    raise
                if pause == 0.4:
                    log.warning("waiting for the database", cause=reason(error))
                pause = min(pause * 2 or 0.1, 2)

    def commit(self, connection: Connection) -> None:
        """If the answer to a commit is lost, its number tells whether it was made."""
        number = self._number
        try:
            connection.exec_driver_sql(
                f"INSERT INTO commits VALUES ('{self._writer}', {number}, now())"
                " ON CONFLICT (writer) DO UPDATE SET number = excluded.number, at = excluded.at;"
                "COMMIT"
            )
        except DBAPIError as error:
            if not (error.connection_invalidated and self._last_commit() == number):
                raise

    def _last_commit(self) -> int | None:
        while True:
            try:
                with self.open(reading=False) as connection:  # The lock: the old one has ended.
                    query = "SELECT number FROM commits WHERE writer = %s"
                    return connection.exec_driver_sql(query, (self._writer,)).scalar()
            except DBAPIError as error:
                if not error.connection_invalidated or self._closing.is_set():
                    raise
