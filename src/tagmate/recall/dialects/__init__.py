"""The little of the index that differs between databases."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol, cast

from tagmate.recall.index import Array
from tagmate.store.database import Tx


class Dialect(Protocol):
    """Each module here is one. Ids come as one text with commas: far quicker than rows."""

    def take_ids(self, tx: Tx, count: int) -> int:
        """The first of `count` entry ids in a row, all higher than any used before."""

    def add(
        self, tx: Tx, entries: Sequence[tuple[int, int, int, bytes]], terms: Sequence[str]
    ) -> None:
        """Rows of `recall_entries`, and for each its terms with spaces between."""

    def add_vectors(self, tx: Tx, rows: Sequence[tuple[int, int, bytes, Array]]) -> None:
        """Rows of `recall_vectors`, in place of any that are there."""

    def holders(self, tx: Tx, terms: Sequence[str], after: int) -> str | None:
        """The ids past `after` of the entries that hold any of the terms."""

    def cosines(self, tx: Tx, ids: Sequence[int], vector: Array) -> tuple[list[int], Array]:
        """Of the entries that have a vector."""

    def vectors_of(self, tx: Tx, shelf_id: int, after: int, last: int) -> dict[int, Array]:
        """Those of a range of a shelf's entries, by id."""

    def scrub(self, tx: Tx, first: bool) -> bool:
        """A step towards leaving no trace of what was removed. True if more are needed."""


def dialect_of(tx: Tx) -> Dialect:
    return cast(Dialect, import_module(f"{__name__}.{tx.connection.dialect.name}"))
