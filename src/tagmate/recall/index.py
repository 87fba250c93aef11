"""Writing the word index, and asking it which entries hold a term. SQLite's part is all here."""

import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import orjson
from sqlalchemy import bindparam, delete, func, select, text

from tagmate.core.chat import Role
from tagmate.core.search import MESSAGE
from tagmate.recall.tables import entries, pending, states
from tagmate.recall.terms import speaker_terms, stopword_terms, terms
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.schema import messages

# What the first pass needs of every entry, packed so that a whole channel loads at once.
TRAITS = {"id": "q", "at": "d", "thread": "q", "kind": "I", "speaker": "I", "size": "H", "is": "H"}
REPLY, QUESTION, TO_TEAMMATE = 1, 2, 4
_PACK = struct.Struct("<" + "".join(TRAITS.values())).pack
_MOST_CHARACTERS = 400_000  # In one transaction, for each 200 messages asked for.

_m = messages.c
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
_OPEN = upsert(states).on_conflict_do_nothing()
_LAST_ID = text("SELECT seq FROM sqlite_sequence WHERE name = 'recall_entries'")
_HOLDERS = text("SELECT group_concat(rowid) FROM recall_words WHERE recall_words MATCH :term")
_IDS = select(func.group_concat(entries.c.id)).where(entries.c.channel_id == bindparam("channel"))


class Entry(NamedTuple):
    origin: int
    kind: str
    text: str
    at: float
    thread: str = ""
    speaker: str = ""
    name: str = ""
    flags: int = 0


@lru_cache(maxsize=4096)
def number(name: str) -> int:
    return zlib.crc32(name.encode())


def add_entries(tx: Tx, channel_id: int, new: Sequence[Entry]) -> None:
    last = tx.one(_LAST_ID)
    rows, words = [], []
    # Each channel has terms of its own, so a small one never reads a large one's lists.
    prefix = f" {channel_id}x"
    for entry_id, entry in enumerate(new, last.seq + 1 if last else 1):
        found = terms(entry.text)
        size = min(len(found), 0xFFFF)
        held = {*(found or stopword_terms(entry.text)), *speaker_terms(entry.name)}
        thread = entry.thread.encode()
        where = zlib.crc32(thread) << 31 ^ zlib.adler32(thread)
        who = number(entry.kind), number(entry.speaker)
        traits = _PACK(entry_id, entry.at, where, *who, size, entry.flags)
        rows.append((entry_id, channel_id, entry.origin, traits))
        words.append((entry_id, prefix.join(("", *held))))
    tx.run(_OPEN, {"channel_id": channel_id})
    tx.connection.exec_driver_sql("INSERT INTO recall_entries VALUES (?, ?, ?, ?)", rows)
    tx.connection.exec_driver_sql("INSERT INTO recall_words (rowid, terms) VALUES (?, ?)", words)


def index_pending(tx: Tx, channel_id: int, limit: int) -> int:
    """Index a channel's newest queued messages, and return how many."""
    new, room = [], _MOST_CHARACTERS * limit // 200
    for row in tx.all(_QUEUED, {"channel": channel_id, "limit": limit}):
        new.append(_entry(row))
        if (room := room - len(new[-1].text)) < 0:
            break
    if new:
        add_entries(tx, channel_id, new[::-1])
    tx.run(_DONE, {"channel": channel_id, "oldest": new[-1].origin if new else 0})
    return len(new)


def pending_channel(tx: Tx, channel_id: int | None = None) -> int | None:
    """A channel with queued messages: the given one, or any."""
    row = tx.one(_ANY) if channel_id is None else tx.one(_ANY_HERE, {"channel": channel_id})
    return row.channel_id if row else None


def count_pending(tx: Tx) -> int:
    return int(tx.one(select(func.count()).select_from(pending))[0])


def holders(tx: Tx, channel_id: int, term: str) -> str:
    """The ids of the entries that hold a term, with commas: far quicker than a row for each."""
    return tx.one(_HOLDERS, {"term": f'"{channel_id}x{term}"'})[0] or ""


def entry_ids(tx: Tx, channel_id: int) -> str:
    return tx.one(_IDS, {"channel": channel_id})[0] or ""


def scrub(tx: Tx) -> None:
    """Rewrite the word index without the hashes of removed text. It reads the whole index."""
    tx.run(text("INSERT INTO recall_words (recall_words) VALUES ('optimize')"))


def with_files(said: str, files: str | None) -> str:
    return " ".join([said, *(file["name"] for file in orjson.loads(files))]) if files else said


def _entry(row: Row) -> Entry:
    message_id, key, thread, author_id, name, role, said, files, at, addressed = row
    flags = (
        REPLY * (thread not in ("", key))
        + QUESTION * said.rstrip().endswith(("?", "\uff1f"))
        + TO_TEAMMATE * addressed
    )
    said = with_files(said, files)
    if role == Role.BOT:  # "Deploy Bot" says what its messages are about, not who is meant.
        said, name = f"{name} {said}", ""
    return Entry(message_id, MESSAGE, said, at, thread, author_id, name, flags)
