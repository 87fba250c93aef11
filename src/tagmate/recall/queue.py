"""What is still to be indexed: messages without words, and entries without vectors."""

from collections.abc import Sequence

import orjson
from sqlalchemy import bindparam, delete, func, select, update

from tagmate.core.chat import Role
from tagmate.core.search import MESSAGE
from tagmate.recall import shelving
from tagmate.recall.index import QUESTION, REPLY, TO_TEAMMATE, Array, Entry
from tagmate.recall.tables import documents, entries, pending, shelves
from tagmate.store.database import Row, Tx
from tagmate.store.schema import messages

_CHARACTERS_EACH = 1000  # A batch of longer messages is cut short.
_CHANNELS_EACH = 4  # In one transaction, which holds up replies.
_MEANING = 1000  # The characters of a text that count towards its vector.

_m, _d, _s = messages.c, documents.c, shelves.c
TEXTS = (
    select(
        entries.c.id,
        _m.id.label("message_id"),
        _d.kind,
        *(func.coalesce(_m[name], _d[name]).label(name) for name in ("key", "text", "at")),
        func.coalesce(_m.author_name, _d.title).label("title"),
        _m.thread,
        _m.files,
    )
    .outerjoin(messages, _m.id == entries.c.origin)
    .outerjoin(documents, _d.id == -entries.c.origin)
    .order_by(entries.c.id)
)
_QUEUED = (
    select(
        *(_m.id, _m.key, _m.thread, _m.author_id, _m.author_name, _m.author_role),
        *(_m.text, _m.files, _m.at, _m.addressed),
    )
    .join_from(pending, messages, _m.id == pending.c.message_id)
    .where(pending.c.channel_id == bindparam("channel"))
    .order_by(pending.c.message_id.desc())
    .limit(bindparam("limit"))
)
_DONE = delete(pending).where(
    pending.c.channel_id == bindparam("channel"), pending.c.message_id >= bindparam("oldest")
)
_ANY = select(pending.c.channel_id).limit(1)
_ANY_HERE = _ANY.where(pending.c.channel_id == bindparam("channel"))
_SHELVES = select(shelves)
_BEHIND = _SHELVES.where(_s.newest > _s.embedded)
_SHELVES_HERE = _SHELVES.where(_s.channel_id == bindparam("channel"))
_SHELF = _SHELVES.where(_s.id == bindparam("shelf"))
_AFTER = (entries.c.shelf_id == bindparam("shelf"), entries.c.id > bindparam("after"))
_UNEMBEDDED = TEXTS.where(*_AFTER).limit(bindparam("limit"))


def index_pending(tx: Tx, channel_id: int, limit: int) -> int:
    """Index a channel's newest queued messages, and return how many."""
    new, room = [], _CHARACTERS_EACH * limit
    for row in tx.all(_QUEUED, {"channel": channel_id, "limit": limit}):
        new.append(_entry(row))
        if (room := room - len(new[-1].text)) < 0:
            break
    if new:
        shelving.add(tx, channel_id, MESSAGE, new[::-1])
    tx.run(_DONE, {"channel": channel_id, "oldest": new[-1].origin if new else 0})
    return len(new)


def index_some(tx: Tx, limit: int) -> bool:
    """Of whichever channels have any. Returns whether more are queued."""
    for _ in range(_CHANNELS_EACH):
        if limit > 0 and (channel_id := pending_channel(tx)):
            limit -= index_pending(tx, channel_id, limit)
    return pending_channel(tx) is not None


def pending_channel(tx: Tx, channel_id: int | None = None) -> int | None:
    """A channel with queued messages: the given one, or any."""
    row = tx.one(_ANY) if channel_id is None else tx.one(_ANY_HERE, {"channel": channel_id})
    return row.channel_id if row else None


def count_pending(tx: Tx) -> int:
    return int(tx.one(select(func.count()).select_from(pending))[0])


def shelves_of(tx: Tx, channel_id: int) -> Sequence[Row]:
    return tx.all(_SHELVES_HERE, {"channel": channel_id})


def all_shelves(tx: Tx, *, only_behind: bool = False) -> Sequence[Row]:
    return tx.all(_BEHIND if only_behind else _SHELVES)


def count_unembedded(tx: Tx, shelf: Row, model: str) -> int:
    which = {"shelf": shelf.id, "after": _reached(shelf, model)}
    return int(tx.one(select(func.count()).where(*_AFTER), which)[0])


def unembedded(tx: Tx, shelf_id: int, model: str, limit: int) -> tuple[Row, dict[int, str]]:
    """The shelf as it is now, and the next texts for this model, by entry."""
    shelf = tx.one(_SHELF, {"shelf": shelf_id})
    which = {"shelf": shelf_id, "after": _reached(shelf, model), "limit": limit}
    return shelf, {row.id: _passage(row) for row in tx.all(_UNEMBEDDED, which)}


def store_vectors(
    tx: Tx, shelf: Row, model: str, ids: Sequence[int], parts: Sequence[Array]
) -> None:
    """Does nothing if another process has moved the shelf on since `unembedded` read it."""
    unmoved = _s.id == shelf.id, _s.model == shelf.model, _s.embedded == shelf.embedded
    reached = ids[-1] if ids else shelf.newest
    if tx.run(update(shelves).where(*unmoved).values(model=model, embedded=reached)) and ids:
        import numpy as np

        shelving.add_vectors(tx, shelf.id, ids, np.concatenate(parts))


def _reached(shelf: Row, model: str) -> int:
    return int(shelf.embedded) if shelf.model == model else 0


def _passage(row: Row) -> str:
    said = _with_files(row.text, row.files)
    return (f"{row.title}: {said}" if row.title else said)[:_MEANING].strip() or "-"


def _with_files(said: str, files: str | None) -> str:
    return " ".join([said, *(file["name"] for file in orjson.loads(files))]) if files else said


def _entry(row: Row) -> Entry:
    message_id, key, thread, author_id, name, role, said, files, at, addressed = row
    flags = (
        REPLY * (thread not in ("", key))
        + QUESTION * said.rstrip().endswith(("?", "\uff1f"))
        + TO_TEAMMATE * addressed
    )
    said = _with_files(said, files)
    if role == Role.BOT:  # "Deploy Bot" says what its messages are about, not who is meant.
        said, name = f"{name} {said}", ""
    return Entry(message_id, said, at, thread, author_id, name, flags)
