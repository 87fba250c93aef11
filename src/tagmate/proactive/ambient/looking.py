"""The two timers. Code looks first, and starts a run only if there is something to ask about."""

import time
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, func, select, update

from tagmate.core.chat import Role
from tagmate.core.errors import ConfigError
from tagmate.governance.access import closed_because
from tagmate.proactive.ambient import limits, record, screening
from tagmate.proactive.ambient.policy import Policy, policy_of
from tagmate.proactive.ambient.record import DAY
from tagmate.proactive.ambient.tables import ACTIVITY, AMBIENT, HEARTBEAT, TASK, decisions, watched
from tagmate.proactive.ambient.watching import look_at
from tagmate.runtime.services import Services
from tagmate.runtime.timers import start_run
from tagmate.store.channels import load_channel
from tagmate.store.database import Row, Tx
from tagmate.store.runs import Run
from tagmate.store.schema import messages
from tagmate.store.timers import Timer

SETTLE = 60  # Seconds without a message after which a burst is over.
BATCH = 20  # Candidates in one request.
_LONGEST_BURST = 600
_SCREENED = 200  # In one transaction.
_TOO_LATE = {AMBIENT: 3600, HEARTBEAT: 4 * DAY, ACTIVITY: 7 * DAY}

_w, _m = watched.c, messages.c
_HERE = (_w.channel_id == bindparam("channel")) & (_w.stage == bindparam("which"))
_FREE = _HERE & _w.run_id.is_(None)
# What has a date can't wait, and the vaguest signs can.
_DUE = (
    select(watched)
    .where(_FREE, _w.due <= bindparam("now"))
    .order_by(_w.deadline.is_(None), _w.matter == "loose end", _w.due, _w.message_id)
    .limit(_SCREENED)
)
_NEXT_DUE = select(func.min(_w.due)).where(_FREE)
_COUNT = select(func.count()).where(_FREE)
_TAKE_ALL = update(watched).where(_FREE)
_TAKE = _TAKE_ALL.where(_w.message_id == bindparam("message"))
_EXPIRE = delete(watched).where(_FREE, _w.due < bindparam("before"))
_LAST_SAID = (
    select(_m.at)
    .where(_m.channel_id == bindparam("channel"), _m.author_role > int(Role.BOT))
    .order_by(_m.at.desc())
    .limit(1)
)
TAKEN = select(watched).where(_w.channel_id == bindparam("channel"), _w.run_id == bindparam("run"))


def current_policy(tx: Tx, services: Services, channel_id: int) -> Policy | None:
    """None where it is off, or may not speak at all. Raises ConfigError."""
    channel = load_channel(tx, channel_id)
    policy = policy_of(services.files.of(channel), channel)
    return None if policy.mode == "off" or closed_because(services.settings, channel) else policy


def unwatch_all(tx: Tx, channel_id: int, stages: Sequence[str] = tuple(_TOO_LATE)) -> None:
    tx.run(delete(watched).where(_w.channel_id == channel_id, _w.stage.in_(stages)))


def job(tx: Tx, services: Services, timer: Timer) -> None:
    channel_id, now = timer.channel_id, max(time.time(), timer.at)
    try:
        policy = current_policy(tx, services, channel_id)
    except ConfigError:
        return look_at(tx, timer.job, channel_id, now + 3600)
    if policy is None:
        return unwatch_all(tx, channel_id)
    if timer.job == AMBIENT:
        return _listen(tx, services, channel_id, policy, now)
    if not policy.heartbeat:
        return unwatch_all(tx, channel_id, (HEARTBEAT, ACTIVITY))
    # The slot may be long gone after an outage, or no longer be one.
    if policy.beat_after(now - 900) > now or _beat(tx, services, channel_id, policy, now):
        look_at(tx, HEARTBEAT, channel_id, policy.beat_after(now))
    return None


def _listen(tx: Tx, services: Services, channel_id: int, policy: Policy, now: float) -> None:
    where = {"channel": channel_id, "which": AMBIENT}
    pause = 1
    if due := tx.all(_DUE, where | {"now": now}):
        last = tx.one(_LAST_SAID, where)
        if last and now < last.at + SETTLE and now < due[0].due + _LONGEST_BURST:
            return look_at(tx, AMBIENT, channel_id, min(last.at, now) + SETTLE)
        if now < (rested := limits.rests_until(tx, channel_id, policy)):
            return look_at(tx, AMBIENT, channel_id, rested)
        spoken = record.spoken(tx, channel_id, policy.dry)
        held = limits.held_because(tx, policy, spoken)
        if chosen := _screen(tx, due, policy, spoken, held):
            _ask_about(tx, services, channel_id, AMBIENT, chosen)
            pause = SETTLE
        record.prune(tx, channel_id)
    if (soonest := tx.one(_NEXT_DUE, where)[0]) is not None:
        look_at(tx, AMBIENT, channel_id, max(soonest, now + pause))
    return None


def _beat(tx: Tx, services: Services, channel_id: int, policy: Policy, now: float) -> bool:
    """Returns whether anything that is due is left for the next one."""
    where = {"channel": channel_id, "which": HEARTBEAT}
    activity = where | {"which": ACTIVITY}
    tx.run(_EXPIRE, activity | {"before": now - _TOO_LATE[ACTIVITY]})
    review = 0 < policy.review_after_messages <= tx.one(_COUNT, activity)[0]
    due = tx.all(_DUE, where | {"now": now})
    if not (due or review):
        return False
    record.prune(tx, channel_id)
    spoken = record.spoken(tx, channel_id, policy.dry)
    held = limits.held_because(tx, policy, spoken)
    chosen = _screen(tx, due, policy, spoken, held)
    if chosen or (review and not held):
        run_id = _ask_about(tx, services, channel_id, HEARTBEAT, chosen)
        if review:
            tx.run(_TAKE_ALL, activity | {"run_id": run_id})
    return bool((review and held) or tx.one(_DUE, where | {"now": now}))


def _screen(
    tx: Tx, due: Sequence[Row], policy: Policy, spoken: Sequence[Row], held: str | None
) -> list[Row]:
    chosen: list[Row] = []
    for item in due:
        if len(chosen) == BATCH:
            break
        if not (candidate := screening.load(tx, item)):
            screening.unwatch(tx, item)
            continue
        why = screening.dropped_because(tx, candidate, spoken)
        if not why and time.time() > item.due + _TOO_LATE[item.stage]:
            why = "It is too late for that."
        if why:
            record.note(tx, item, "dropped", why, policy.dry)
            screening.unwatch(tx, item)
        elif held:
            hold(tx, item, held, policy)
        else:
            chosen.append(item)
    return chosen


def _ask_about(tx: Tx, services: Services, channel_id: int, kind: str, items: list[Row]) -> int:
    run_id = start_run(tx, services, channel_id, kind, lane=kind)
    for item in items:
        which = {"channel": channel_id, "which": item.stage, "message": item.message_id}
        tx.run(_TAKE, which | {"run_id": run_id})
    return run_id


def hold(tx: Tx, item: Row, why: str, policy: Policy) -> None:
    """The heartbeat comes back to it. A quick reply has had its moment."""
    record.note_held(tx, item, why, policy.dry)
    if item.stage == AMBIENT:
        screening.unwatch(tx, item)


def after_run(tx: Tx, services: Services, run: Run) -> None:
    if run.kind == TASK:
        mine = decisions.c.channel_id == run.channel_id, decisions.c.task_id == run.id
        outcome = {"reason": f"The task failed. {run.result}"} if run.state == "failed" else {}
        tx.run(update(decisions).where(*mine).values(post=run.reply_key, **outcome))
    elif run.kind in (AMBIENT, HEARTBEAT):
        _give_back(tx, services, run)


def _give_back(tx: Tx, services: Services, run: Run) -> None:
    """Whatever a run took and did not settle is looked at again."""
    if not (left := tx.all(TAKEN, {"channel": run.channel_id, "run": run.id})):
        return
    mine = _w.channel_id == run.channel_id, _w.run_id == run.id
    tx.run(update(watched).where(*mine).values(run_id=None))
    try:
        policy = current_policy(tx, services, run.channel_id)
    except ConfigError:
        look_at(tx, run.kind, run.channel_id, time.time() + 3600)
        return
    if policy is None:
        return
    for item in left if run.state == "failed" else ():
        if item.stage != ACTIVITY:
            hold(tx, item, f"The model could not be asked. {run.result}", policy)
    if run.kind == AMBIENT:
        look_at(tx, AMBIENT, run.channel_id, time.time() + SETTLE)
    elif policy.heartbeat:
        look_at(tx, HEARTBEAT, run.channel_id, policy.beat_after(time.time()))
