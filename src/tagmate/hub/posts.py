"""Storing what is said in a room, and reading it back. Callers check who may."""

import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, insert, select

from tagmate.core.chat import Message, Person, Place
from tagmate.core.errors import TagmateError
from tagmate.hub.names import call, slug
from tagmate.hub.rooms import Room
from tagmate.hub.tables import details
from tagmate.store import tombstones
from tagmate.store.database import Tx, dumps
from tagmate.store.messages import add_message
from tagmate.store.schema import messages

TOPIC = "topic:"  # Starts the key of a thread that has a name instead of a first message.

_m, _root = messages.c, messages.alias("root")
POSTS: Select[Any] = (
    select(
        *(_m.id, _m.channel_id, _m.key, _m.thread, _root.c.id.label("root")),
        *(_m.author_id, _m.author_name, _m.author_role, _m.text, _m.at),
        *(details.c.metadata, details.c.tags, details.c.session),
    )
    .outerjoin_from(messages, details)
    .outerjoin(_root, (_root.c.channel_id == _m.channel_id) & (_root.c.key == _m.thread))
    .where(~_m.deleted)
)
_BY_ID = POSTS.where(_m.id.in_(bindparam("ids", expanding=True))).order_by(_m.id)
_THREAD = (
    POSTS.where(_m.channel_id == bindparam("room"), _m.thread == bindparam("thread"))
    .where(_m.at >= bindparam("since"))
    .order_by(_m.at.desc(), _m.id.desc())
    .limit(bindparam("limit"))
)
_THREAD_OF = select(_m.thread, _m.key).where(
    _m.id == bindparam("id"), _m.channel_id == bindparam("room")
)
_DETAIL = insert(details)


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    thread: str = ""  # A thread's key. Without one, the message starts its own.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    tags: Sequence[str] = ()
    session: str = ""
    key: str = ""  # For what may be offered twice, such as an import.
    at: float = 0


class Posted(NamedTuple):
    id: int  # The number that agents see.
    channel_id: int
    key: str
    thread: str
    root: int | None  # The thread's first message, if it is still kept.
    author_id: str
    author_name: str
    author_role: int
    text: str
    at: float
    metadata: str | None  # JSON.
    tags: str | None
    session: str | None

    @property
    def thread_id(self) -> str:
        """The thread that it replies in, as tools take it."""
        if self.thread.startswith(TOPIC):
            return self.thread.removeprefix(TOPIC)
        return str(self.root) if self.root and self.root != self.id else ""

    @property
    def tag_list(self) -> list[str]:
        return list(filter(None, (self.tags or "").split(",")))


def post(tx: Tx, room: Room, author: Person, draft: Draft) -> int | None:
    """The message's id. None if its key is already there, or an erasure covers it."""
    key, at = draft.key or secrets.token_hex(8), draft.at or time.time()
    erased = tombstones.in_channel(tx, room.channel_id, "local", author.id)
    if tombstones.causes(erased, author.id, at):
        return None
    message = Message(Place(room.channel, draft.thread or key), key, author, draft.text, at)
    message_id = add_message(tx, room.channel_id, message)
    if message_id and (draft.metadata or draft.tags or draft.session):
        row = {
            "message_id": message_id,
            "metadata": dumps(draft.metadata) if draft.metadata else "",
            "tags": f",{','.join(draft.tags)}," if draft.tags else "",
            "session": draft.session,
        }
        tx.run(_DETAIL, row)
    return message_id


def thread_key(tx: Tx, room: Room, thread_id: str) -> str:
    """A number is a message of the room, and anything else is a name of the sender's choice."""
    written = thread_id.strip().strip("#[]")
    if not (written.isascii() and written.isdigit()):
        return TOPIC + slug(written) if slug(written) else ""
    row = len(written) < 19 and tx.one(_THREAD_OF, {"id": int(written), "room": room.channel_id})
    if not row:
        raise TagmateError(
            f"There is no message {written[:20]} in that conversation. As thread_id, give a number "
            f"that {call('get_messages')} shows there, or a name such as 'release-plan'."
        )
    return str(row.thread or row.key)


def posts_by_id(tx: Tx, ids: Collection[int]) -> list[Posted]:
    return list(map(Posted._make, tx.all(_BY_ID, {"ids": list(ids)}))) if ids else []


def thread_posts(tx: Tx, room: Room, thread: str, limit: int, since: float = 0) -> list[Posted]:
    """Its latest, oldest first."""
    which = {"room": room.channel_id, "thread": thread, "since": since, "limit": limit}
    return sorted(map(Posted._make, tx.all(_THREAD, which)))


def latest_in(
    tx: Tx, rooms: Sequence[Room], limit: int, tags: Sequence[str] = (), session: str = ""
) -> list[Posted]:
    """Newest first, with all of these tags."""
    wanted = [details.c.tags.contains(f",{tag},", autoescape=True) for tag in tags]
    wanted += [details.c.session.icontains(session, autoescape=True)] * bool(session)
    # Erasure removes details, so a filter can pass over notes without reading them.
    ids = select(_m.id).join(details).where(*wanted) if wanted else select(_m.id).where(~_m.deleted)
    latest = ids.order_by(_m.at.desc(), _m.id.desc()).limit(limit)
    # Room by room, since only then does the index give the order.
    found = [n for room in rooms for (n,) in tx.all(latest.where(_m.channel_id == room.channel_id))]
    return sorted(posts_by_id(tx, found), key=lambda post: (post.at, post.id), reverse=True)[:limit]


def detailed_with(tx: Tx, channel_ids: Collection[int], words: str) -> list[Posted]:
    """Those with tags or metadata whose text has all of these words, newest first."""
    said = (_m.text.icontains(word, autoescape=True) for word in words.split()[:10])
    found = POSTS.where(_m.channel_id.in_(channel_ids), details.c.message_id.is_not(None), *said)
    return list(map(Posted._make, tx.all(found.order_by(_m.id.desc()))))
