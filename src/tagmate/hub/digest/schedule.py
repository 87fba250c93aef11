"""When a project's digest runs, and which notes it has yet to read."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select, update

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.hub import agents, members, rooms, tables
from tagmate.hub.digest import KIND
from tagmate.hub.names import GLOBAL
from tagmate.hub.posts import POSTS, Posted
from tagmate.hub.projects import Project
from tagmate.hub.rooms import Room
from tagmate.hub.tables import digests
from tagmate.runtime.services import Services
from tagmate.runtime.timers import start_run
from tagmate.store.database import Tx, upsert
from tagmate.store.runs import UNFINISHED, find_runs, is_unfinished
from tagmate.store.schema import messages, runs, timers
from tagmate.store.timers import Timer, cancel_timer, set_timer

AGENT, CHANNEL = "hub-digest", "learnings"
MOST_NOTES, MOST_CHARACTERS, LONGEST_NOTE = 100, 24_000, 3000  # In one run.
_BACKLOG_SECONDS = 60

_m, _r = messages.c, tables.rooms.c


class Digest(NamedTuple):
    room: Room
    hours: float
    next_at: float | None


def set_schedule(tx: Tx, by: Person, project: Project | None, hours: float) -> None:
    """With no project, it reads the notes that global agents keep for everywhere. 0 ends it."""
    require(by, Role.OPERATOR, "schedule a digest")
    if hours and not 1 <= hours <= 24 * 366:
        raise TagmateError("A digest can run at most once an hour, and at least once a year.")
    room = _open(tx, project)
    tx.run(update(digests).where(digests.c.channel_id == room.channel_id).values(hours=hours))
    if hours:
        set_timer(tx, Timer(KIND, room.channel_id, "", time.time()))
    else:
        cancel_timer(tx, KIND, room.channel_id)
    audit.record(tx, "settings", by.id, room.channel_id, change="hub digest", hours=hours)


async def run_now(services: Services, by: Person, project: Project | None) -> str:
    """Digest every new note, and say what came of it."""
    require(by, Role.OPERATOR, "run a digest")
    db, began = services.db, await services.db.read(members.newest_message)
    if (room := await db.write(_open, project)).archived:
        raise TagmateError(f"{room.channel.name} is archived, so there is nowhere to share them.")
    ran = False
    while run_id := await db.write(_start, services, room):
        # A server may be the one that does it, so only the store can tell.
        while await db.read(is_unfinished, run_id):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        [run], ran = await db.read(find_runs, runs.c.id == run_id), True
        if run.state != "done":
            raise TagmateError(f"The digest did not finish. {run.result or 'It was stopped.'}")
    news = POSTS.where(_m.channel_id == room.channel_id, _m.id > began).order_by(_m.id)
    said = "\n\n".join(post.text for post in await db.read(Tx.all, news))
    return said or ("Nothing in the new notes was worth sharing." if ran else "No note is new.")


def all_digests(tx: Tx) -> list[Digest]:
    due = (timers.c.channel_id == digests.c.channel_id) & (timers.c.job == KIND)
    query = select(tables.rooms, digests.c.hours, timers.c.at).join_from(digests, tables.rooms)
    found = tx.all(query.outerjoin(timers, due).where(digests.c.hours > 0).order_by(_r.label))
    return [Digest(Room(*row[:-2]), *row[-2:]) for row in found]


def ring(tx: Tx, services: Services, timer: Timer) -> None:
    room, hours = rooms.load_room(tx, timer.channel_id), _hours(tx, timer.channel_id)
    if room and hours:
        set_timer(tx, Timer(KIND, room.channel_id, "", max(time.time(), timer.at) + hours * 3600))
        if not room.archived:
            _start(tx, services, room)


def go_on_soon(tx: Tx, room: Room) -> None:
    if _hours(tx, room.channel_id):
        set_timer(tx, Timer(KIND, room.channel_id, "", time.time() + _BACKLOG_SECONDS))


def unread(tx: Tx, room: Room) -> tuple[list[Posted], bool]:
    """The oldest, as many as one run takes, and whether there are more.

    Only this project's own: a linked project may be linked to a third, which this one is not.
    """
    known = agents.agents_of(tx, room.project, GLOBAL)
    sharing = [a.handle for a in known if a.profile.visibility != "private" and a.name != AGENT]
    theirs = _r.kind == "notes", _r.project == room.project, _r.name.in_(sharing)
    read_to = select(digests.c.read_to).where(digests.c.channel_id == room.channel_id)
    new = _m.channel_id.in_(select(_r.channel_id).where(*theirs)), _m.id > read_to.scalar_subquery()
    found = list(map(Posted._make, tx.all(POSTS.where(*new).order_by(_m.id).limit(MOST_NOTES + 1))))
    taken = _fitting(found[:MOST_NOTES])
    return taken, len(taken) < len(found)


def mark_read(tx: Tx, room: Room, note_id: int) -> None:
    tx.run(update(digests).where(digests.c.channel_id == room.channel_id).values(read_to=note_id))


def _fitting(notes: Sequence[Posted]) -> list[Posted]:
    left = MOST_CHARACTERS
    for count, note in enumerate(notes):
        if (left := left - min(len(note.text), LONGEST_NOTE)) < 0:
            return list(notes[:count])
    return list(notes)


def _open(tx: Tx, project: Project | None) -> Room:
    about = "What the digest has drawn from the agents' notes"
    room = rooms.open_room(tx, "channel", project, CHANNEL, about, is_default=True)
    members.admit(tx, room)
    row = {"channel_id": room.channel_id, "hours": 0, "read_to": 0}
    tx.run(upsert(digests).on_conflict_do_nothing(), row)
    return room


def _hours(tx: Tx, channel_id: int) -> float:
    return float(tx.one(select(digests.c.hours).where(digests.c.channel_id == channel_id))[0])


def _start(tx: Tx, services: Services, room: Room) -> int | None:
    """With no new note there is no run, so a quiet project costs nothing."""
    at_work = find_runs(tx, runs.c.channel_id == room.channel_id, runs.c.kind == KIND, UNFINISHED)
    if at_work:
        return at_work[0].id
    return (
        start_run(tx, services, room.channel_id, KIND, lane=KIND) if unread(tx, room)[0] else None
    )
