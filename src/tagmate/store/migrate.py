"""Bringing the database up to date. Alembic is only imported when there is work for it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection

from tagmate.store.database import StoreError, connect, postgres

_SCRIPTS = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """A migration's file name starts with its revision, and they run in that order."""
    return sorted(path.name.partition("_")[0] for path in _SCRIPTS.glob("versions/[0-9]*.py"))


def stored_revision(path: Path) -> str | None:
    """The database's revision; None if it is new. Raises StoreError if we can't use it."""
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(path, timeout=30)) as db:
            if not db.execute(
                "SELECT 1 FROM sqlite_master WHERE name='alembic_version'"
            ).fetchone():
                return None
            row = db.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.Error as error:
        raise StoreError(
            f"{path} can't be opened: {error}. Restore it from a backup, or move it away."
        ) from None
    if row and row[0] not in revisions():
        raise StoreError(f"{path} was written by a newer Tagmate. Upgrade to open it.")
    return row[0] if row else None


def migrate(path: Path | str) -> None:
    if isinstance(path, str):
        return postgres().migrate(path)  # type: ignore[no-any-return]
    with FileLock(path.with_suffix(".migrating")):
        if stored_revision(path) == revisions()[-1]:
            return None
        path.touch(mode=0o600)
        engine = connect(path)
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # All of it or none, even if killed.
            upgrade(connection)
            connection.commit()
        engine.dispose()


def upgrade(connection: Connection, schema: str | None = None) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table_schema": schema})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
