"""Every message that the teammate heard or sent."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import bindparam, func, select, update

from tagmate.core.chat import RELAYED, File, Listing, Message, Role
from tagmate.store.database import Row, Tx, dumps, upsert
from tagmate.store.runs import Run
from tagmate.store.schema import messages, outbox

MAX_THREAD = 2000


class Line(NamedTuple):
    """A stored message, as prompts and tools read it."""

    id: int
    key: str
    thread: str
    author_id: str
    author_name: str
    author_role: int
    text: str
    files: str | None
    at: float
    addressed: bool
    run_id: int | None

    @property
    def attachments(self) -> list[File]:
        return files_in(self.files)


def files_in(stored: str | None) -> list[File]:
    return [File(**file) for file in orjson.loads(stored)] if stored else []


_c = messages.c
LINES = select(*(_c[name] for name in Line._fields)).where(
    _c.channel_id == bindparam("channel_id"), ~_c.deleted
)
_NEWEST = LINES.order_by(_c.at.desc(), _c.id.desc()).limit(bindparam("limit"))
_THREAD = _NEWEST.where(_c.thread == bindparam("thread"), _c.at >= bindparam("floor"))
_AROUND = _NEWEST.where(_c.thread != bindparam("thread"), _c.at <= bindparam("until"))
_ADD = upsert(messages).on_conflict_do_nothing().returning(_c.id)
_FIND = select(messages).where(_c.channel_id == bindparam("channel_id"), _c.key == bindparam("key"))
_CHANGE = update(messages).where(_c.id == bindparam("message"))
_ERASED = {"text": "", "files": None, "author_name": "", "deleted": True}


def add_message(
    tx: Tx, channel_id: int, message: Message, run_id: int | None = None, unjudged: bool = False
) -> int | None:
    """Store a message and return its id, or None if it is already there."""
    values = {
        "channel_id": channel_id,
        "key": message.id,
        "thread": message.place.thread,
        "author_id": message.author.id,
        "author_name": message.author.name,
        "author_role": int(message.author.role),
        "at": message.at,
        "run_id": run_id,
        "unjudged": unjudged,
        **_content(message),
    }
    row = tx.one(_ADD, values)
    return row.id if row else None


def find_message(tx: Tx, channel_id: int, key: str) -> Row:
    return tx.one(_FIND, {"channel_id": channel_id, "key": key})


def rewrite_message(tx: Tx, message_id: int, message: Message, **more: object) -> None:
    tx.run(_CHANGE, {"message": message_id, **_content(message), **more})


def differs(stored: Row, message: Message) -> bool:
    """Whether an edit changed its words or which files it has."""
    files = [file["id"] for file in orjson.loads(stored.files or "[]")]
    return bool(message.text != stored.text or files != [file.id for file in message.files])


def mark_judged(tx: Tx, message_id: int) -> None:
    tx.run(_CHANGE, {"message": message_id, "unjudged": False})


def erase_message(tx: Tx, channel_id: int, key: str) -> Row:
    """Leave only a marker, even if the message is yet to arrive. Returns what was there."""
    row = find_message(tx, channel_id, key)
    if row is None:
        blank = {"thread": "", "author_id": "", "author_role": 0, "at": 0}
        tx.one(_ADD, {"channel_id": channel_id, "key": key, **blank, **_ERASED})
    elif not row.deleted:
        tx.run(_CHANGE, {"message": row.id, **_ERASED})
        return row
    return None


def erase_stored(tx: Tx, ids: Sequence[int]) -> None:
    if ids:
        tx.run(update(messages).where(_c.id.in_(ids), ~_c.deleted).values(_ERASED))


def missing_from(tx: Tx, channel_id: int, listing: Listing) -> list[str]:
    """Stored messages that a listing shows to be gone."""
    if thread := listing.place.thread:
        where = (_c.thread == thread) & (_c.key != thread)
    else:
        where = (_c.thread == _c.key) | (_c.thread == "")
    # Our own messages carry our clock, not the platform's, so a listing proves nothing of them.
    span = _c.at.between(listing.start, listing.end) & (_c.author_role != int(Role.SELF))
    span &= _c.author_id != RELAYED
    rows = tx.all(select(_c.key).where(_c.channel_id == channel_id, span, where, ~_c.deleted))
    return [row.key for row in rows if row.key not in listing.ids]


def thread_lines(
    tx: Tx, channel_id: int, thread: str, floor: float = 0, limit: int = MAX_THREAD
) -> list[Line]:
    """A thread's latest messages, oldest first."""
    values = {"channel_id": channel_id, "thread": thread, "floor": floor, "limit": limit}
    return _oldest_first(tx.all(_THREAD, values))


def recent_lines(tx: Tx, channel_id: int, thread: str, until: float, limit: int) -> list[Line]:
    """The channel's latest messages outside `thread`, oldest first."""
    values = {"channel_id": channel_id, "thread": thread, "until": until, "limit": limit}
    return _oldest_first(tx.all(_AROUND, values))


def answer_of(tx: Tx, run: Run) -> str:
    """Its last reply, in however many parts that was sent."""
    row = tx.one(select(outbox.c.sent).where(outbox.c.key == run.reply_key))
    own = select(_c.key, _c.text).where(_c.run_id == run.id, ~_c.deleted).order_by(_c.id)
    said = dict(map(tuple, tx.all(own)))
    parts = orjson.loads(row.sent) if row else list(said)[-1:]
    return "\n\n".join(said[key] for key in parts if key in said)


def active_threads(tx: Tx, channel_id: int, since: float) -> Sequence[Row]:
    """Threads with a reply after `since`, as (thread, at)."""
    recent = (_c.channel_id == channel_id) & (_c.at > since) & (_c.thread != _c.key)
    latest = select(_c.thread, func.max(_c.at).label("at")).where(recent, _c.thread != "")
    return tx.all(latest.group_by(_c.thread))


def _oldest_first(rows: Sequence[Row]) -> list[Line]:
    return list(map(Line._make, reversed(rows)))


def _content(message: Message) -> dict[str, object]:
    return {
        "text": message.text,
        "files": dumps(message.files) if message.files else None,
        "edited_at": message.edited_at,
        "addressed": message.addressed,
    }
