"""An agent's mail. Its cursor in a room never passes a message that it was not shown."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from tagmate.hub.agents import Caller
from tagmate.hub.posts import Posted, posts_by_id
from tagmate.hub.rooms import REACHABLE, Room
from tagmate.hub.tables import members, rooms
from tagmate.store.database import Tx
from tagmate.store.schema import messages

MOST_COUNTED = 100  # In a room. Counting a long backlog would slow every call.
PAGE = 40_000  # Characters. Clients cut longer results, which would lose mail marked as read.

_m, _c = messages.c, members.c
_NEWEST = select(func.max(_m.id)).where(_m.channel_id == _c.channel_id).scalar_subquery()
_SEATS = (
    select(rooms, _c.read_to, _c.told_to, _NEWEST)
    .join_from(members, rooms)
    .where(_c.agent_id == bindparam("agent"), REACHABLE)
)
_HERE = select(_m.id, _m.at).where(_m.channel_id == bindparam("room"), ~_m.deleted)
_UNREAD = (
    _HERE.where(_m.id > bindparam("after"), _m.author_id != bindparam("me"))
    .where(_m.at + 0 >= bindparam("since"))  # As an expression, so that the order picks the index.
    .order_by(_m.id)
    .limit(bindparam("limit"))
)
# As an expression, so that only the index by time is read.
_FIRST = select(func.min(_m.id + 0)).where(
    _m.channel_id == bindparam("room"), _m.at >= bindparam("since")
)
_LATEST = (
    _HERE.where(_m.at >= bindparam("since"))
    .order_by(_m.at.desc(), _m.id.desc())
    .limit(bindparam("limit"))
)
_MOVE = update(members).where(_c.agent_id == bindparam("agent"), _c.channel_id == bindparam("room"))


class _Seat(NamedTuple):
    room: Room
    read_to: int
    told_to: int
    newest: int


@dataclass(slots=True)
class Mail:
    rooms: dict[int, Room]
    posts: list[Posted] = field(default_factory=list)  # Oldest first.
    new: set[int] = field(default_factory=set)  # The ids of those that were unread.
    more: bool = False  # Other unread messages are left.


def read_mail(
    tx: Tx,
    caller: Caller,
    limit: int,
    kept_since: float = 0,
    *,
    since: float = 0,
    unread_only: bool = False,
    only: Room | None = None,
) -> Mail:
    """The oldest unread messages, and then the latest others for as far as the limit allows."""
    seats = _seats(tx, caller, only)
    unread = {}
    for seat in seats:
        after = _last_before(tx, seat, since) if since > kept_since else seat.read_to
        unread[seat] = _unread(tx, caller, seat, after, max(since, kept_since), limit + 1)
    waiting = sorted(number for numbers in unread.values() for number in numbers)
    mail = Mail({seat.room.channel_id: seat.room for seat in seats})
    mail.posts = _page(posts_by_id(tx, waiting[:limit]))
    mail.new = {post.id for post in mail.posts}
    mail.more = len(waiting) > len(mail.new)
    moves = []
    for seat, numbers in unread.items():
        left = [number for number in numbers if number not in mail.new]
        if since > kept_since:  # It may have passed over older ones.
            left += set(_unread(tx, caller, seat, seat.read_to, kept_since, limit + 1)) - mail.new
        if (reached := min(left) - 1 if left else seat.newest) > seat.read_to:
            moves.append({"room": seat.room.channel_id, "read_to": reached})
    _move(tx, caller, moves)
    if not (unread_only or mail.more) and len(mail.posts) < limit:
        latest = _latest(tx, seats, limit, since, kept_since, mail.new)
        mail.posts = sorted(_page(mail.posts + posts_by_id(tx, latest)[::-1]))
    return mail


def has_mail(tx: Tx, caller: Caller, kept_since: float, only: Room | None = None) -> bool:
    return any(_unread(tx, caller, s, s.read_to, kept_since, 1) for s in _seats(tx, caller, only))


def announce(tx: Tx, caller: Caller, kept_since: float, *, afresh: bool = False) -> Counter[Room]:
    """How many unread messages each room has that were never announced. Now they are.

    `afresh` is for an agent that has just started, and remembers no announcement.
    """
    news, moves = Counter[Room](), []
    for seat in _seats(tx, caller):
        if seat.newest > (after := max(seat.read_to, 0 if afresh else seat.told_to)):
            news[seat.room] = len(_unread(tx, caller, seat, after, kept_since, MOST_COUNTED))
            moves.append({"room": seat.room.channel_id, "told_to": seat.newest})
    _move(tx, caller, moves)
    return +news


def _seats(tx: Tx, caller: Caller, only: Room | None = None) -> list[_Seat]:
    found = tx.all(_SEATS, {"agent": caller.agent.id, "here": caller.project.id})
    seats = [_Seat(Room(*row[:-3]), row[-3], row[-2], row[-1] or 0) for row in found]
    if only is None:
        return [seat for seat in seats if seat.newest]
    # A channel can be read without subscribing. Nothing in it is unread then.
    return [s for s in seats if s.room.channel_id == only.channel_id] or [_Seat(only, 0, 0, 0)]


def _last_before(tx: Tx, seat: _Seat, since: float) -> int:
    """Where to start looking for what is unread since then, without walking a long backlog."""
    if seat.newest <= seat.read_to:
        return seat.read_to
    first = tx.one(_FIRST, {"room": seat.room.channel_id, "since": since})[0]
    return max(seat.read_to, int(first) - 1) if first else seat.newest


def _unread(tx: Tx, caller: Caller, seat: _Seat, after: int, since: float, limit: int) -> list[int]:
    if seat.newest <= after:
        return []
    which = {"room": seat.room.channel_id, "after": after, "since": since, "limit": limit}
    return [row[0] for row in tx.all(_UNREAD, which | {"me": caller.agent.person.id})]


def _latest(
    tx: Tx, seats: list[_Seat], limit: int, since: float, kept_since: float, shown: set[int]
) -> list[int]:
    found: list[tuple[float, int]] = []
    for seat in sorted(seats, key=lambda seat: -seat.newest):
        floor = since if seat.room.kind == "notes" else max(since, kept_since)
        if len(found) >= limit - len(shown):  # Only what is later than the page's oldest matters.
            floor = max(floor, found[-1][0])
        rows = tx.all(_LATEST, {"room": seat.room.channel_id, "since": floor, "limit": limit})
        found += [(at, number) for number, at in rows if number not in shown]
        found = sorted(found, reverse=True)[: limit - len(shown)]
    return [number for _, number in found]


def _page(posts: list[Posted]) -> list[Posted]:
    room = PAGE
    for count, post in enumerate(posts):
        if (room := room - len(post.text) - len(post.metadata or "") - 50) < 0:
            return posts[: count or 1]
    return posts


def _move(tx: Tx, caller: Caller, moves: list[dict[str, int]]) -> None:
    if moves:
        tx.run(_MOVE, [move | {"agent": caller.agent.id} for move in moves])
