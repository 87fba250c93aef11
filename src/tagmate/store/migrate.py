"""Bringing the database up to date. Alembic is only imported when there is work for it."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError

from tagmate.store.connections import connect, postgres
from tagmate.store.database import StoreError

COPIES = "backups"  # Beside the database: how it stood before each migration.
COPY_SECONDS = 7 * 86400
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
        fix = "Restore it from a backup, or move it away"
        if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            fix = "See if its disk is full"
        raise StoreError(f"{path} can't be opened: {error}. {fix}.") from None
    if row and row[0] not in revisions():
        raise StoreError(f"{path} was written by a newer Tagmate. Upgrade to open it.")
    return row[0] if row else None


def migrate(path: Path | str) -> None:
    if isinstance(path, str):
        postgres().migrate(path)
        return
    with FileLock(path.with_suffix(".migrating")):
        drop_copies(path, time.time() - COPY_SECONDS)
        if (revision := stored_revision(path)) == revisions()[-1]:
            return
        if revision:
            _keep_copy(path, revision)
        try:
            _upgrade(path)
        except DatabaseError as error:
            problem = f"{path} could not be brought up to date, and is unchanged: {error.orig}."
            raise StoreError(problem) from None


def copy_database(source: sqlite3.Connection, target: Path) -> None:
    """In one step, so that the copy is of one moment whatever is written meanwhile."""
    target.touch(mode=0o600)
    with closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


def drop_copies(path: Path, before: float = float("inf"), after: float = 0) -> None:
    """Delete the copies that migrations made between these times."""
    for copy in (path.parent / COPIES).glob("before-*"):
        with suppress(FileNotFoundError):
            if after <= copy.stat().st_mtime < before:
                copy.unlink()


def _keep_copy(path: Path, revision: str) -> None:
    copy = path.parent / COPIES / f"before-upgrade-from-{revision}.db"
    draft = copy.with_suffix(".part")
    try:
        copy.parent.mkdir(exist_ok=True)
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as source:
            copy_database(source, draft)
        draft.replace(copy)
    except (OSError, sqlite3.Error) as error:
        draft.unlink(missing_ok=True)
        raise StoreError(
            f"{path} needs an upgrade, but no copy could be made first: {error}. "
            f"Free {path.stat().st_size / 1e6:,.0f} MB on its disk, then start again."
        ) from None


def _upgrade(path: Path) -> None:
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
