"""A schedule's life. One transaction takes its timer, starts its run and sets the next."""

import secrets
import time

from sqlalchemy import ColumnElement, select

from tagmate.core.chat import Channel, Place, Role
from tagmate.core.errors import NotAllowed
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.governance import audit
from tagmate.governance.access import closed_because
from tagmate.proactive import cron, standing
from tagmate.proactive.schedules import rows
from tagmate.proactive.schedules.rows import Schedule, schedules
from tagmate.runtime import endings
from tagmate.runtime.context import Context
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.hearing import Ended
from tagmate.runtime.services import Services
from tagmate.store.channels import change_conversation, load_channel, open_conversation
from tagmate.store.database import Tx
from tagmate.store.messages import thread_lines
from tagmate.store.runs import BESIDE, Run, add_run, find_runs
from tagmate.store.schema import messages, runs
from tagmate.store.timers import Timer, cancel_timer, set_timer

KIND = "scheduled_task"
MAX_FAILURES = 3
_THREAD_LINES = 20  # A year of daily posts must not make each run dearer than the last.
_LATE = 600
_TELL_EVERY = 3600  # Not every way back into a channel comes with an invitation.

_ABSENT = "I was not in this channel when it was due."
_CUE = """\
Scheduled task {number}, set by {creator}, {due}. Do it now: the messages above are only \
background. Your final text is posted here; a reminder should tag whoever it is for. Call \
stay_silent only if the task says to speak under some condition, and that is not met. The task:
{instruction}"""


def ring(tx: Tx, services: Services, timer: Timer) -> None:
    if not (schedule := rows.by_id(tx, int(timer.key))):
        return
    now = time.time()
    if schedule.cron:  # From now, so that downtime is made up for once.
        rows.arm(tx, schedule, cron.next_slot(schedule.cron, schedule.tzinfo, max(now, timer.at)))
    late = f"was due {cron.time_in_words(timer.at, schedule.tzinfo)} and is late"
    _start(tx, services, schedule, late if now - timer.at > _LATE else "is due", timer.at)


def ring_now(tx: Tx, services: Services, timer: Timer) -> None:
    if (schedule := rows.by_id(tx, int(timer.key))) and not schedule.run_id:
        if not schedule.cron:
            cancel_timer(tx, rows.SLOT, schedule.channel_id, timer.key)
            rows.change(tx, schedule, slot=timer.at)
        _start(tx, services, schedule, "is to run now")


def _start(
    tx: Tx, services: Services, schedule: Schedule, due: str, slot: float | None = None
) -> None:
    channel_id, thread = schedule.channel_id, schedule.thread
    if _is_closed(tx, services, channel_id):
        return _pause(tx, services, schedule, _ABSENT)
    if schedule.run_id:  # One at a time: a run that waits for approval must not pile up others.
        return rows.change(tx, schedule, owed=bool(schedule.cron))
    lane = open_conversation(tx, channel_id, thread, f"{BESIDE}{secrets.token_hex(8)}")
    if earlier := thread_lines(tx, channel_id, thread, limit=_THREAD_LINES):
        change_conversation(tx, lane, floor=earlier[0].at)
    who = "the team" if schedule.creator_role == Role.SELF else f"<@{schedule.creator_id}>"
    cue = _CUE.format(number=schedule.id, creator=who, due=due, instruction=schedule.instruction)
    marks = schedule.marks.split()
    run_id = add_run(tx, channel_id, lane, KIND, schedule.creator, instruction=cue, marks=marks)
    rows.change(tx, schedule, run_id=run_id, owed=False)
    detail = {"schedule": schedule.id, "slot": slot}
    audit.record(tx, "schedule_fired", schedule.creator_id, channel_id, run_id, **detail)
    return tx.then(services.engine.wake, channel_id, lane)


async def admit(ctx: Context) -> None:
    def give_up(tx: Tx, why: str) -> None:
        if schedule := rows.of_run(tx, ctx.run.id):
            _pause(tx, ctx.services, schedule, why)
            rows.change(tx, schedule, run_id=None)
        endings.fail(tx, ctx.services, ctx.run, why)

    try:
        await standing.recheck(ctx)
    except NotAllowed as error:
        await ctx.db.write(give_up, str(error))
        raise Ended from None


def after_run(tx: Tx, services: Services, run: Run) -> None:
    if run.kind != KIND or not (schedule := rows.of_run(tx, run.id)):
        return
    failures = schedule.failures + 1 if run.state == "failed" else 0
    rows.change(tx, schedule, run_id=None, failures=failures)
    if failures and _give_up(tx, services, schedule, failures, run.result or ""):
        return
    if not schedule.cron:
        rows.remove(tx, schedule)
    elif schedule.owed and run.state != "stopped" and (fresh := rows.by_id(tx, schedule.id)):
        _start(tx, services, fresh, "came due during its last run")


def _give_up(tx: Tx, services: Services, schedule: Schedule, failures: int, cause: str) -> bool:
    """Say what a failure means for the schedule. True if it is now paused."""
    if _is_closed(tx, services, schedule.channel_id):
        why = _ABSENT
    elif schedule.cron and failures < MAX_FAILURES:
        if failures == 1:
            _tell(tx, services, schedule, f"Schedule {schedule.id} failed this time. {cause}")
        return False
    else:
        why = f"It failed{f' {failures} times running' * (failures > 1)}. {cause}"
    _pause(tx, services, schedule, why)
    return True


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    """An edit or old age leaves a schedule alone. A deletion takes it along."""
    if gone.cause in ("edit", "retention"):
        return
    asked = select(rows.sources.c.schedule_id).where(rows.sources.c.message_id.in_(gone.ids))
    covered: ColumnElement[bool] = schedules.c.id.in_(asked)
    if gone.rest and gone.rest.all_time:
        covered |= schedules.c.creator_id == gone.rest.person
    for schedule in rows.find(tx, gone.channel_id, *[covered] * (not gone.whole)):
        rows.remove(tx, schedule)
        stop_run(tx, services, schedule)
        audit.record(tx, "schedule_delete", "tagmate", gone.channel_id, schedule=schedule.id)
        if gone.cause == "deletion":
            why = "as the message that asked for it was deleted"
            _tell(tx, services, schedule, f"I removed schedule {schedule.id}, {why}.")


async def sweep(services: Services, channel_id: int, echo: Echo) -> None:
    """A schedule that was asked for earlier did not read what was erased."""
    earlier = select(rows.sources.c.schedule_id).where(
        rows.sources.c.message_id == messages.c.id, messages.c.at < echo.since
    )

    def blot(tx: Tx) -> None:
        old = {id_ for (id_,) in tx.all(earlier.where(messages.c.channel_id == channel_id))}
        for schedule in rows.find(tx, channel_id):
            found = echo.having_read(()) if schedule.id in old else echo
            instruction = found.blot(schedule.instruction, sparing=True)
            paused = echo.blot(schedule.paused, sparing=True)
            rows.change(tx, schedule, instruction=instruction, paused=paused)

    if echo:
        await services.db.write(blot)


async def on_join(services: Services, channel_id: int, channel: Channel) -> None:
    await services.db.write(_tell_pauses, services, channel_id)


def ring_untold(tx: Tx, services: Services, timer: Timer) -> None:
    _tell_pauses(tx, services, timer.channel_id)


def stop_run(tx: Tx, services: Services, schedule: Schedule) -> None:
    if schedule.run_id:
        endings.stop(tx, services, find_runs(tx, runs.c.id == schedule.run_id), None)


def _is_closed(tx: Tx, services: Services, channel_id: int) -> bool:
    return bool(closed_because(services.settings, load_channel(tx, channel_id)))


def _pause(tx: Tx, services: Services, schedule: Schedule, why: str) -> None:
    rows.pause(tx, schedule, why, untold=True)
    audit.record(tx, "schedule_pause", "tagmate", schedule.channel_id, schedule=schedule.id)
    _tell_pauses(tx, services, schedule.channel_id)


def _tell_pauses(tx: Tx, services: Services, channel_id: int) -> None:
    """Each once: now, or when the teammate is back in the channel."""
    untold = rows.find(tx, channel_id, schedules.c.untold)
    if untold and _is_closed(tx, services, channel_id):
        set_timer(tx, Timer(rows.UNTOLD, channel_id, "", time.time() + _TELL_EVERY))
        return
    for schedule in untold:
        rows.change(tx, schedule, untold=False)
        again = f"`schedules resume {schedule.id}` starts it again."
        _tell(tx, services, schedule, f"I paused schedule {schedule.id}. {schedule.paused} {again}")


def _tell(tx: Tx, services: Services, schedule: Schedule, text: str) -> None:
    place = Place(load_channel(tx, schedule.channel_id), schedule.thread)
    address = Address(secrets.token_hex(8), schedule.channel_id, place)
    services.outbox.put(tx, address, Post(f"⚠️ {text}"))
