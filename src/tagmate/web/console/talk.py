"""Local channels as a browser shows them: a list of threads, and one thread as it stands."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from sqlalchemy import func, select

from tagmate.core.chat import File, Place, Role
from tagmate.core.platform import Post
from tagmate.platforms.local.platform import Shown
from tagmate.runtime.board import Board, note_key, stored_post, stored_posts
from tagmate.runtime.context import Scope
from tagmate.runtime.endings import stop_button
from tagmate.store.database import Row, Tx
from tagmate.store.messages import files_in
from tagmate.store.runs import IN_CHAT, UNFINISHED, Run, find_runs
from tagmate.store.schema import conversations, local_posts, messages, runs

THREADS = 40
MESSAGES = 100
_LOOKED_AT = 2000  # Messages, to find the latest threads in a channel of any size.
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")

_m = messages.c


@dataclass(frozen=True, slots=True)
class Summary:
    thread: str
    author: str
    text: str
    replies: int
    at: float
    state: str  # Of its unfinished run, if it has one.


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    at: float  # Zero until it stands.
    post: Post
    author_id: str = "self"
    author: str = "Tagmate"
    files: Sequence[File] = ()

    @property
    def is_message(self) -> bool:
        """Only then can it be deleted by itself. The others go with their request."""
        is_upload = any(not file.id for file in self.files)
        return bool(self.at) and self.post.state != "waiting" and not is_upload


@dataclass(frozen=True, slots=True)
class Thread:
    items: list[Item]
    note: Shown | None  # For this reader alone.
    earlier: float | None  # Where the messages before these end, if there are any.


def is_picture(file: File) -> bool:
    return file.name.lower().endswith(_PICTURES)


def latest_threads(tx: Tx, channel_id: int, before: float) -> tuple[list[Summary], float | None]:
    """By their last message, with the time from which to ask for older ones."""
    here = _m.channel_id == channel_id, ~_m.deleted
    newest = select(_m.thread, _m.at).where(*here, _m.at < before).order_by(_m.at.desc())
    rows = tx.all(newest.limit(_LOOKED_AT))
    latest: dict[str, float] = {}
    older = rows[-1].at if len(rows) == _LOOKED_AT else None
    for at, (thread, said_at) in enumerate(rows):
        if len(latest) == THREADS and thread not in latest:
            older = rows[at - 1].at
            break
        latest.setdefault(thread, said_at)
    states = {run.place.thread: run.state for run in _unfinished(tx, channel_id)}
    counted = select(_m.thread, func.count().label("count"), func.min(_m.id).label("first"))
    sizes = tx.all(counted.where(*here, _m.thread.in_(latest)).group_by(_m.thread))
    firsts = tx.all(select(messages).where(_m.id.in_([size.first for size in sizes])))
    replies = {size.thread: size.count - 1 for size in sizes}
    found = [
        Summary(t, row.author_name, _gist(row), replies[t], latest[t], states.get(t, ""))
        for row in firsts
        if (t := row.thread)
    ]
    if "" in states:  # Work that belongs to no thread, such as a schedule's, may need someone.
        found += _waiting_apart(tx, channel_id, before)
    return sorted(found, key=lambda summary: -summary.at), older


async def thread_of(scope: Scope, board: Board, place: Place, reader: str, before: float) -> Thread:
    is_latest = before == inf
    fresh = board.fresh(place) if is_latest else []  # First, so that the store is no older.
    rows, posts, going = await scope.db.read(_load, scope.channel_id, place.thread, before)
    items = _merged(rows[:MESSAGES], posts, fresh)
    for run in going[:1] if is_latest else ():
        # Until its first words, or while another process has its draft.
        if run.state != "waiting" and not any(key.startswith(run.reply_key) for key in items):
            key = f"{run.reply_key}.0"
            items[key] = Item(key, 0, Post(buttons=(stop_button(run),), state="working"))
    ordered = sorted(items.values(), key=lambda item: item.at or inf)
    note = await scope.db.read(stored_post, scope.channel_id, note_key(place.thread, reader))
    if note and note.post and note.post.state == "waiting":
        # A question that someone has answered, or that Stop has ended, is no longer asked.
        asked = {button.value for item in ordered for button in item.post.buttons}
        if not any(button.value.partition(":")[0] in asked for button in note.post.buttons):
            note = None
    return Thread(ordered, note, rows[MESSAGES - 1].at if len(rows) > MESSAGES else None)


def _merged(
    rows: Sequence[Row], posts: Sequence[tuple[float, Shown]], fresh: Sequence[Shown]
) -> dict[str, Item]:
    items = {row.key: _said(row) for row in rows if not row.deleted}
    newest = {shown.id: shown.post for shown in fresh}
    for at, shown in posts:
        if not (post := shown.post):
            continue
        if shown.file or post.state == "waiting":  # Neither is a message.
            items[shown.id] = _posted(shown, post, at)
        elif said := items.get(shown.id):
            items[shown.id] = _posted(shown, replace(post, text=said.post.text), said.at)
        elif whole := newest.get(shown.id):  # Its text is about to be stored.
            items[shown.id] = _posted(shown, whole, time.time())
    for shown in fresh:
        if shown.post and shown.post.state == "working":
            items[shown.id] = _posted(shown, shown.post, 0)
    return items


def _load(
    tx: Tx, channel_id: int, thread: str, before: float
) -> tuple[Sequence[Row], list[tuple[float, Shown]], list[Run]]:
    here = _m.channel_id == channel_id, _m.thread == thread, _m.at < before
    rows = tx.all(select(messages).where(*here).order_by(_m.at.desc()).limit(MESSAGES + 1))
    since = rows[-1].at - 3600 if len(rows) > MESSAGES else 0
    posts = [pair for pair in stored_posts(tx, channel_id, thread, since) if pair[0] < before]
    return rows, posts, [run for run in _unfinished(tx, channel_id) if run.place.thread == thread]


def _unfinished(tx: Tx, channel_id: int) -> list[Run]:
    here = runs.c.channel_id == channel_id, runs.c.ended_at.is_(None), UNFINISHED
    return find_runs(tx, *here, IN_CHAT | (conversations.c.thread == ""))


def _waiting_apart(tx: Tx, channel_id: int, before: float) -> list[Summary]:
    c = local_posts.c
    own = select(c.thread).where(c.channel_id == channel_id, c.thread == c.key, c.at < before)
    return [
        Summary(shown.id, "Tagmate", shown.post.text, 0, at, "waiting")
        for row in tx.all(own.order_by(c.at.desc()).limit(THREADS))
        for at, shown in stored_posts(tx, channel_id, row.thread, 0)
        if shown.id == row.thread and shown.post and shown.post.state == "waiting"
    ]


def _gist(row: Row) -> str:
    return str(row.text[:300] or ", ".join(file.name for file in files_in(row.files)))


def _said(row: Row) -> Item:
    item = Item(row.key, row.at, Post(row.text), files=files_in(row.files))
    if row.author_role == Role.SELF:
        return item
    return replace(item, author_id=row.author_id, author=row.author_name)


def _posted(shown: Shown, post: Post, at: float) -> Item:
    if shown.file:  # Its text says where the file is on the server, which is for a terminal.
        return Item(shown.id, at, replace(post, text=""), files=[File("", shown.file)])
    return Item(shown.id, at, post)
