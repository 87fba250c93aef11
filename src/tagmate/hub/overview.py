"""The whole hub, for the operator: what there is, and how much is said where."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select

from tagmate.hub import tables
from tagmate.hub.posts import POSTS, Posted
from tagmate.hub.rooms import Room
from tagmate.store.database import Tx
from tagmate.store.schema import audit, messages

_m, _r = messages.c, tables.rooms.c
_SAID = (_m.channel_id == _r.channel_id) & ~_m.deleted
_LAST = select(_m.at).where(_SAID).order_by(_m.at.desc()).limit(1).scalar_subquery()


class Listed(NamedTuple):
    room: Room
    last_at: float | None


def listed_rooms(tx: Tx, project: str | None = None) -> list[Listed]:
    """All of them, or one project's. A DM between two projects is in both."""
    query = select(tables.rooms, _LAST).order_by(_r.archived, _r.name)
    if project is not None:
        query = query.where((_r.project == project) | (_r.peer == project))
    return [Listed(Room(*row[:-1]), row[-1]) for row in tx.all(query)]


def traffic(tx: Tx, rooms: Sequence[Room], start: int, size: int) -> list[tuple[int, int, int]]:
    """As (room's id, period, messages). Periods last `size` seconds, and the first is 0."""
    # Period by period, since grouping by one would sort all the messages.
    count = _count(_m.at >= bindparam("start"), _m.at < bindparam("end"))
    here = _r.channel_id.in_([room.channel_id for room in rooms])
    counted = select(_r.channel_id, count).where(here)
    return [
        (channel_id, period, said)
        for period, at in enumerate(range(start, int(time.time()) + 1, size))
        for channel_id, said in tx.all(counted, {"start": at, "end": at + size})
        if said
    ]


def note_counts(tx: Tx) -> dict[int, int]:
    found = tx.all(select(_r.channel_id, _count()).where(_r.kind == "notes"))
    return {channel_id: notes for channel_id, notes in found if notes}


def _count(*where: ColumnElement[bool]) -> ColumnElement[int]:
    """A room's messages, as all less the deleted: indexes hold both, so no row is read."""
    stored = select(func.count()).where(_m.channel_id == _r.channel_id, *where)
    return stored.scalar_subquery() - stored.where(_m.deleted).scalar_subquery()


def members_of(tx: Tx, room: Room) -> list[str]:
    joined = select(tables.agents.c.handle).join(tables.members).where(~tables.agents.c.retired)
    here = joined.where(tables.members.c.channel_id == room.channel_id)
    return sorted(handle for (handle,) in tx.all(here))


def latest_posts(
    tx: Tx,
    room: Room,
    limit: int,
    *,
    kept_since: float,
    before: int | None = None,
    thread: str = "",
    words: str = "",
) -> list[Posted]:
    """Newest first. Each of the words must be in a post's text or tags."""
    query = POSTS.where(_m.channel_id == room.channel_id)
    if room.kind != "notes":
        query = query.where(_m.at >= kept_since)
    if before:
        at = select(_m.at).where(_m.id == before).correlate(None).scalar_subquery()
        query = query.where(_m.at <= at, (_m.at < at) | (_m.id < before))
    if thread:
        query = query.where(_m.thread == thread)
    for word in words.split()[:10]:
        tagged = tables.details.c.tags.icontains(f",{word.removeprefix('#')},", autoescape=True)
        query = query.where(_m.text.icontains(word, autoescape=True) | tagged)
    return list(map(Posted._make, tx.all(query.order_by(_m.at.desc(), _m.id.desc()).limit(limit))))


def stamp(tx: Tx) -> tuple[object, ...]:
    """It differs once a message, an agent or a room has been added, or a change was audited."""
    newest = (_m.id, tables.agents.c.id, _r.channel_id, audit.c.id)
    return tuple(tx.one(select(*(select(func.max(c)).scalar_subquery() for c in newest))))
