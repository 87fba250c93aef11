"""What people can do with schedules. Each function authorises, writes and audits."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo

from sqlalchemy import func, insert, select

from tagmate.core.chat import Person, Role
from tagmate.core.errors import LimitReached, TagmateError
from tagmate.governance import audit
from tagmate.governance.access import with_role
from tagmate.proactive import cron, moments
from tagmate.proactive.schedules import firing, rows
from tagmate.proactive.schedules.rows import Schedule, schedules
from tagmate.runtime import wording
from tagmate.runtime.context import Scope
from tagmate.runtime.timers import TAGMATE
from tagmate.runtime.tool import UNTRUSTED
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tagmate.store.timers import Timer, set_timer

MAX_SCHEDULES = 100  # In a channel.
MAX_INSTRUCTION = 8000
MIN_GAP = 300


@dataclass(frozen=True, slots=True)
class Plan:
    """A schedule that is yet to be made."""

    instruction: str
    when: float | str  # A time, or a cron expression.
    zone: tzinfo
    thread: str = ""
    marks: Collection[str] = ()
    sources: Collection[int] = ()  # The messages that asked for it.
    depth: int = 0


async def list_schedules(scope: Scope) -> list[Schedule]:
    scope.require(Role.MEMBER, "see schedules")
    return await scope.db.read(rows.find, scope.channel_id)


async def create(scope: Scope, plan: Plan) -> Schedule:
    """Where several people direct the request, its creator is the one with the least say."""
    scope.require(Role.MEMBER, "schedule work")
    settings, admins = scope.services.settings, scope.config.access.admins
    ranked = (with_role(settings, scope.channel, person, admins) for person in scope.directors)
    creator = min(ranked, key=lambda person: person.role)
    if not creator.name:  # Of someone who steered, only the id is at hand.
        known = await scope.platform.person(scope.channel, creator.id)
        creator = replace(creator, name=known.name)
    return await scope.db.write(_add, scope, plan, creator)


async def adopt(scope: Scope, instruction: str, at: float) -> None:
    """Another tool's one-off. Who asked for it is unknown, so it runs as unasked work."""
    scope.require(Role.OPERATOR, "import schedules")
    text = scope.services.clean(instruction.strip())
    plan = Plan(text, moments.ahead(at, UTC), UTC, marks=[UNTRUSTED])

    def add(tx: Tx) -> None:
        same = schedules.c.slot == at, schedules.c.instruction == text
        if not rows.find(tx, scope.channel_id, *same):
            _add(tx, scope, plan, TAGMATE)

    await scope.db.write(add)


async def pause(scope: Scope, number: int) -> Schedule:
    """A run that has begun goes on."""

    def change(tx: Tx, schedule: Schedule) -> None:
        rows.pause(tx, schedule, f"{wording.name(scope.person.name)} paused it.")

    return await _change(scope, number, "pause", change)


async def resume(scope: Scope, number: int) -> Schedule:
    """A recurring one goes on from its next slot. A one-off that is overdue runs now."""

    def change(tx: Tx, schedule: Schedule) -> None:
        slot, now = schedule.slot, time.time()
        if schedule.cron and slot < now:
            slot = cron.next_slot(schedule.cron, schedule.tzinfo, now)
        if schedule.paused and (schedule.cron or slot > now or not schedule.run_id):
            rows.arm(tx, schedule, slot)
        rows.change(tx, schedule, paused="", untold=False, failures=0)

    return await _change(scope, number, "resume", change)


async def run_now(scope: Scope, number: int) -> Schedule:
    """By a timer, so that a server does it. A one-off then does not run again."""

    def change(tx: Tx, schedule: Schedule) -> None:
        if schedule.run_id:
            raise TagmateError(f"Schedule {number} is running now.")
        set_timer(tx, Timer(rows.NOW, scope.channel_id, str(number), time.time()))

    return await _change(scope, number, "run", change)


async def delete(scope: Scope, number: int, *, sparing: int | None = None) -> Schedule:
    """Its run is stopped too, unless that is the run `sparing`."""

    def change(tx: Tx, schedule: Schedule) -> None:
        rows.remove(tx, schedule)
        if schedule.run_id != sparing:
            firing.stop_run(tx, scope.services, schedule)

    return await _change(scope, number, "delete", change)


async def _change(
    scope: Scope, number: int, verb: str, change: Callable[[Tx, Schedule], None]
) -> Schedule:
    scope.require(Role.MEMBER, f"{verb} a schedule")
    actor = scope.person.id

    def write(tx: Tx) -> Schedule:
        schedule = rows.by_id(tx, number) if 0 < number < 2**31 else None
        if schedule is None or schedule.channel_id != scope.channel_id:
            raise TagmateError(f"This channel has no schedule {number}.")
        change(tx, schedule)
        audit.record(tx, f"schedule_{verb}", actor, scope.channel_id, schedule=number)
        return rows.by_id(tx, number) or schedule

    return await scope.db.write(write)


def _add(tx: Tx, scope: Scope, plan: Plan, creator: Person) -> Schedule:
    instruction = scope.services.clean(plan.instruction.strip())
    if not 0 < len(instruction) <= MAX_INSTRUCTION:
        raise TagmateError(f"An instruction needs 1 to {MAX_INSTRUCTION:,} characters.")
    here = schedules.c.channel_id == scope.channel_id
    if tx.one(select(func.count()).where(here))[0] >= MAX_SCHEDULES:
        raise TagmateError(f"This channel has {MAX_SCHEDULES} schedules. Delete one first.")
    if tx.one(select(messages.c.id).where(messages.c.id.in_(plan.sources), messages.c.deleted)):
        raise LimitReached("The message that asked for this was deleted.")
    expression, slot = _first_slot(plan)
    values = {"channel_id": scope.channel_id, "thread": plan.thread, "instruction": instruction}
    values |= {"cron": expression, "zone": str(plan.zone), "slot": slot, "depth": plan.depth}
    values |= {"creator_id": creator.id, "creator_name": creator.name}
    values |= {"creator_role": int(creator.role), "marks": " ".join(sorted(plan.marks))}
    schedule = Schedule(*tx.one(insert(schedules).returning(schedules), values))
    rows.arm(tx, schedule, slot)
    for message_id in set(plan.sources):
        tx.run(insert(rows.sources), {"message_id": message_id, "schedule_id": schedule.id})
    detail = {"schedule": schedule.id, "cron": expression, "slot": slot}
    audit.record(tx, "schedule_create", scope.person.id, scope.channel_id, None, **detail)
    return schedule


def _first_slot(plan: Plan) -> tuple[str, float]:
    if not isinstance(plan.when, str):
        return "", plan.when
    expression = cron.parse(plan.when)
    if cron.shortest_gap(expression) < MIN_GAP:
        raise TagmateError(f"A schedule's times must be at least {MIN_GAP // 60} minutes apart.")
    return expression, cron.next_slot(expression, plan.zone, time.time())
