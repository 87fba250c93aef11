"""Schedules as rows. One that is not paused has a timer for its slot, until a one-off has fired."""

from dataclasses import dataclass
from datetime import tzinfo

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    delete,
    select,
    update,
)

from tagmate.core.chat import Person, Role
from tagmate.core.zones import find_zone
from tagmate.store.database import Tx
from tagmate.store.schema import metadata, reference, required, serial
from tagmate.store.timers import Timer, cancel_timer, set_timer

SLOT, NOW, UNTOLD = "schedule", "schedule_now", "schedule_untold"  # The timers' jobs.

schedules = Table(
    "schedules",
    metadata,
    serial(),
    reference("channel_id", "channels"),
    required("thread", Text),
    required("instruction", Text),
    required("cron", Text),  # Empty for a one-off.
    required("zone", Text),
    required("slot", Double),  # When it is next due.
    required("creator_id", Text),
    required("creator_name", Text),
    required("creator_role", Integer),
    required("marks", Text),  # What the conversation that made it had read.
    required("depth", Integer),  # How many scheduled runs led to it.
    required("paused", Text, ""),  # Why.
    required("untold", Boolean, "0"),  # The channel has yet to hear of the pause.
    required("failures", Integer, "0"),  # In a row.
    Column("run_id", Integer),  # Its run, while that lasts.
    required("owed", Boolean, "0"),  # A slot came during that run.
    Index("schedules_by_channel", "channel_id"),
    Index("schedules_by_run", "run_id"),
    sqlite_autoincrement=True,
)

sources = Table(
    "schedule_sources",
    metadata,
    Column("message_id", Integer, primary_key=True),
    Column("schedule_id", Integer, primary_key=True),
    Index("schedule_sources_by_schedule", "schedule_id"),
)


@dataclass(frozen=True, slots=True)
class Schedule:
    id: int
    channel_id: int
    thread: str
    instruction: str
    cron: str
    zone: str
    slot: float
    creator_id: str
    creator_name: str
    creator_role: int
    marks: str
    depth: int
    paused: str
    untold: bool
    failures: int
    run_id: int | None
    owed: bool

    @property
    def tzinfo(self) -> tzinfo:
        return find_zone(self.zone)

    @property
    def creator(self) -> Person:
        return Person(self.creator_id, self.creator_name, Role(self.creator_role), self.zone)


_c = schedules.c
_BY_ID = select(schedules).where(_c.id == bindparam("value"))
_BY_RUN = select(schedules).where(_c.run_id == bindparam("value"))
_CHANGE = update(schedules).where(_c.id == bindparam("schedule"))


def by_id(tx: Tx, number: int) -> Schedule | None:
    return Schedule(*row) if (row := tx.one(_BY_ID, {"value": number})) else None


def of_run(tx: Tx, run_id: int) -> Schedule | None:
    return Schedule(*row) if (row := tx.one(_BY_RUN, {"value": run_id})) else None


def find(tx: Tx, channel_id: int, *where: ColumnElement[bool]) -> list[Schedule]:
    query = select(schedules).where(_c.channel_id == channel_id, *where).order_by(_c.id)
    return [Schedule(*row) for row in tx.all(query)]


def change(tx: Tx, schedule: Schedule, **values: object) -> None:
    tx.run(_CHANGE, {"schedule": schedule.id, **values})


def arm(tx: Tx, schedule: Schedule, slot: float, **values: object) -> None:
    change(tx, schedule, slot=slot, **values)
    set_timer(tx, Timer(SLOT, schedule.channel_id, str(schedule.id), slot))


def pause(tx: Tx, schedule: Schedule, why: str, *, untold: bool = False) -> None:
    change(tx, schedule, paused=why, untold=untold, owed=False)
    _disarm(tx, schedule)


def remove(tx: Tx, schedule: Schedule) -> None:
    tx.run(delete(sources).where(sources.c.schedule_id == schedule.id))
    tx.run(delete(schedules).where(_c.id == schedule.id))
    _disarm(tx, schedule)


def _disarm(tx: Tx, schedule: Schedule) -> None:
    for job in (SLOT, NOW):
        cancel_timer(tx, job, schedule.channel_id, str(schedule.id))
