"""Bringing the search in line with a source, in steps so small that no reply waits behind one."""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Column, ForeignKey, Integer, Table, Text, bindparam, delete, func, select

from tagmate.recall import Document, put_document, remove_document
from tagmate.store.database import Database, Tx, upsert
from tagmate.store.schema import metadata, required
from tagmate.tools.sources.definitions import SourceError
from tagmate.tools.sources.pieces import split
from tagmate.tools.sources.tree import MAX_FILE_BYTES, Tree

KIND = "source"
MAX_FILES = 50_000
MAX_BYTES = 200 << 20  # Of text in one source.
_STEP = 12  # Changes in one transaction.

files = Table(
    "source_files",
    metadata,
    Column("channel_id", Integer, ForeignKey("channels.id"), primary_key=True),
    Column("source", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    required("stamp", Text),  # Empty while the file's pieces are being changed.
    required("pieces", Integer),  # No piece has this number, or a higher one.
    sqlite_with_rowid=False,
)

_c = files.c
_HERE = _c.channel_id == bindparam("channel_id"), _c.source == bindparam("source")
_THE_ONE = *_HERE, _c.path == bindparam("path")
_KNOWN = select(_c.path, _c.stamp, _c.pieces).where(*_HERE)
_STAMP = select(_c.stamp).where(*_THE_ONE)
_FORGET = delete(files).where(*_THE_ONE)
_NEW = upsert(files)
_NOTE = _NEW.on_conflict_do_update(
    index_elements=["channel_id", "source", "path"],
    set_={"stamp": _NEW.excluded.stamp, "pieces": _NEW.excluded.pieces},
)
_COUNTS = (
    select(_c.source, func.count().filter(_c.pieces > 0))
    .where(_c.channel_id == bindparam("channel_id"))
    .group_by(_c.source)
)

Change = Callable[[Tx], object]


@dataclass(slots=True)
class Report:
    files: int = 0
    changed: int = 0
    removed: int = 0
    too_large: int = 0
    problems: list[str] = field(default_factory=list)


def counts(tx: Tx, channel_id: int) -> dict[str, int]:
    """How many files of each source are indexed."""
    return dict(tx.all(_COUNTS, {"channel_id": channel_id}))


def indexed_channels(tx: Tx) -> set[int]:
    return {row.channel_id for row in tx.all(select(_c.channel_id).distinct())}


def locate(key: str) -> tuple[str, str]:
    """The source and the path in a document's key."""
    source, _, path = key.rpartition("#")[0].partition("/")
    return source, path


def stamps(tx: Tx, channel_id: int, places: set[tuple[str, str]]) -> dict[tuple[str, str], str]:
    rows = {
        (source, path): tx.one(_STAMP, {"channel_id": channel_id, "source": source, "path": path})
        for source, path in places
    }
    return {place: row.stamp for place, row in rows.items() if row}


class Pass:
    """One look at one source of one channel. The next pass finishes one that was cut short."""

    def __init__(self, channel_id: int, source: str, report: Report) -> None:
        self._channel_id, self._source, self._report = channel_id, source, report
        self._here = {"channel_id": channel_id, "source": source}

    async def run(self, db: Database, tree: Tree | None, *, gently: bool) -> None:
        """With no tree, everything goes. `gently` leaves half of the time to other work."""
        rows = await db.read(Tx.all, _KNOWN, self._here)
        changes = self._changes(tree, {path: (stamp, pieces) for path, stamp, pieces in rows})
        while step := await asyncio.to_thread(_take, changes):
            began = time.monotonic()
            await db.write(_apply, step)
            if gently:
                await asyncio.sleep(min(time.monotonic() - began, 0.1))

    def _changes(self, tree: Tree | None, known: dict[str, tuple[str, int]]) -> Iterator[Change]:
        report, found = self._report, self._scan(tree) if tree else {}
        for path in known.keys() - found.keys():
            report.removed += 1
            yield from self._forget(path, known[path][1])
        room = MAX_BYTES
        for path, (stamp, size) in found.items():
            before, pieces = known.get(path, ("", 0))
            if size > room:
                full = f"It has over {MAX_BYTES >> 20} MB of text, and the rest is not indexed."
                report.problems += [full] * (full not in report.problems)
                yield from self._forget(path, pieces) if path in known else ()
                continue
            if tree and stamp != before:
                changes, pieces = self._update(tree, path, pieces)
                report.changed += bool(pieces)
                yield from changes
            room -= size * bool(pieces)
            report.files += bool(pieces)

    def _scan(self, tree: Tree) -> dict[str, tuple[str, int]]:
        found: dict[str, tuple[str, int]] = {}
        try:
            for path, size, stamp in tree.walk():
                if size > MAX_FILE_BYTES:
                    self._report.too_large += 1
                elif len(found) < MAX_FILES:
                    found[path] = stamp, size
                else:
                    raise SourceError(
                        f"It has over {MAX_FILES:,} files, and the rest are not indexed."
                    )
        except SourceError as error:
            self._report.problems.append(str(error))
        return found

    def _update(self, tree: Tree, path: str, before: int) -> tuple[list[Change], int]:
        try:
            content = tree.read(path, exact=False)
        except SourceError:
            return list(self._forget(path, before)), 0
        pieces = split(path, content.text or "")
        changes = [self._note(path, "", max(before, len(pieces)))]
        for number, (line, heading, text) in enumerate(pieces):
            title = f"{self._source}/{path}:{line} {heading}".rstrip()
            # Without a time, a piece that stays the same keeps its vector.
            document = Document(KIND, self._key(path, number), text.rstrip(), title)
            changes.append(partial(put_document, channel_id=self._channel_id, document=document))
        changes += self._drop(path, len(pieces), before)
        return [*changes, self._note(path, content.stamp, len(pieces))], len(pieces)

    def _forget(self, path: str, pieces: int) -> Iterator[Change]:
        yield self._note(path, "", pieces)
        yield from self._drop(path, 0, pieces)
        yield lambda tx: tx.run(_FORGET, self._here | {"path": path})

    def _drop(self, path: str, first: int, end: int) -> Iterator[Change]:
        for number in range(first, end):
            key = self._key(path, number)
            yield partial(remove_document, channel_id=self._channel_id, kind=KIND, key=key)

    def _note(self, path: str, stamp: str, pieces: int) -> Change:
        values = self._here | {"path": path, "stamp": stamp, "pieces": pieces}
        return lambda tx: tx.run(_NOTE, values)

    def _key(self, path: str, number: int) -> str:
        return f"{self._source}/{path}#{number}"


def _take(changes: Iterator[Change]) -> list[Change]:
    return [change for _, change in zip(range(_STEP), changes, strict=False)]


def _apply(tx: Tx, step: list[Change]) -> None:
    for change in step:
        change(tx)
