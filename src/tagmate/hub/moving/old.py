"""claude-slack's database, only read. Its versions differ, so a missing column reads as empty."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tagmate.core.errors import TagmateError

Record = defaultdict[str, str]  # Every value as text.
Tables = dict[str, list[Record]]

_DIRECTORY = (
    *("projects", "agents", "channels", "project_links"),
    *("subscriptions", "channel_members", "dm_permissions"),
)


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")


class Old:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        except sqlite3.Error as error:
            raise self._unreadable(error) from None
        self._db.text_factory = partial(bytes.decode, errors="replace")
        try:
            listed = self._read("SELECT name FROM sqlite_master WHERE type = 'table'")
            self._tables = {table["name"] for table in listed}
            if not self._tables >= {"projects", "channels", "messages"}:
                raise TagmateError(f"{path} is not a database of claude-slack's.")
        except TagmateError:
            self.close()
            raise

    def directory(self) -> Tables:
        """All but the messages."""
        found = {n: list(self._read(f"SELECT * FROM {n}")) for n in _DIRECTORY if n in self._tables}
        return defaultdict(list, found)

    def count(self) -> int:
        return int(next(self._read("SELECT count(*) AS n FROM messages"))["n"])

    def messages(self) -> Iterator[Record]:
        return self._read("SELECT *, rowid AS number FROM messages ORDER BY rowid")

    def close(self) -> None:
        self._db.close()

    def _read(self, query: str) -> Iterator[Record]:
        try:
            cursor = self._db.execute(query)
            names = [column[0] for column in cursor.description]
            for row in cursor:
                yield defaultdict(str, zip(names, map(_text, row), strict=True))
        except sqlite3.Error as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: sqlite3.Error) -> TagmateError:
        return TagmateError(f"{self.path} can't be read: {error}.")


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
