"""Taking erased bytes out of SQLite's files. Every function blocks.

Connections zero what they delete. Copies can still lie in the write-ahead log and, for about one
row in a thousand, in the unused part of a page that the row once moved out of.

A PostgreSQL server, whose address is a text, keeps its own files. Nothing is done for it here.
"""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from tagmate.store.database import StoreError


def empty_log(path: Path | str, seconds: float) -> bool:
    """False if a reader, such as a backup, needed the log for all that time."""
    if isinstance(path, str):
        return True
    deadline = time.monotonic() + seconds
    try:
        # Writers wait while this waits for readers, so it tries often and briefly.
        with closing(sqlite3.connect(path, timeout=0.05)) as db:
            while True:
                db.execute("PRAGMA wal_checkpoint(PASSIVE)")
                if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return True
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.1)
    except sqlite3.Error as error:
        raise StoreError(f"The database's log could not be emptied: {error}.") from None


def used_bytes(path: Path | str) -> int:
    if isinstance(path, str):
        return 0
    with closing(sqlite3.connect(path, timeout=30)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size)


def compact(path: Path | str) -> None:
    """Write every page afresh. Other writers wait meanwhile."""
    if isinstance(path, str):
        return
    try:
        with closing(sqlite3.connect(path, timeout=30)) as db:
            db.execute("PRAGMA secure_delete=ON")
            db.execute("VACUUM")
    except sqlite3.Error as error:
        raise StoreError(f"The database could not be compacted: {error}.") from None
