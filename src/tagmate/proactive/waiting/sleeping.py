"""A sleeping run is a row and a timer. It takes its transcript to a lane beside its thread."""

from collections.abc import Iterable
from dataclasses import dataclass

import orjson
from sqlalchemy import (
    Boolean,
    Column,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    delete,
    select,
    update,
)

from tagmate.core.chat import MENTION
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.governance import approvals, audit
from tagmate.runtime import endings
from tagmate.runtime.context import Context
from tagmate.runtime.services import Services
from tagmate.store.channels import change_conversation, find_conversation, open_conversation
from tagmate.store.database import Row, Tx
from tagmate.store.runs import BESIDE, Run, change_run, find_runs, move_run, unfinished_in
from tagmate.store.schema import messages, metadata, outbox, reference, required, runs
from tagmate.store.timers import Timer, cancel_timer, set_timer

KIND, JOB = "long_task", "wake"

# A run's latest sleep. It stays until the run ends.
sleeps = Table(
    "sleeps",
    metadata,
    Column("run_id", Integer, primary_key=True),
    reference("channel_id", "channels"),
    required("thread", Text),
    required("response", Integer),  # The journal entry with the call.
    required("for_reply", Boolean),
    required("notice", Text),  # The outbox key of its message. Empty once it is awake.
    Index("sleeps_by_thread", "channel_id", "thread"),
)

_c = sleeps.c
_IN_THREAD = (
    select(sleeps)
    .where(_c.channel_id == bindparam("channel_id"), _c.thread == bindparam("thread"))
    .order_by(_c.response.desc())
)


@dataclass(frozen=True, slots=True)
class Sleep:
    response: int
    until: float
    for_reply: bool
    message: str
    words: str  # Such as "waiting until Mon 4 Jan 2027, 09:00 CET".


def park(ctx: Context, sleep: Sleep, tx: Tx, worked: float) -> None:
    run, services = ctx.run, ctx.services
    # With no owner, any process can wake it. Restarts count against one stretch of work.
    asleep = {"owner": None, "restarts": 0, "result": sleep.words, "replies": run.replies + 1}
    if not move_run(tx, run.id, "waiting", kind=KIND, worked=worked, **asleep):
        return
    _step_aside(tx, services, run)
    endings.invite_follow_ups(tx, find_runs(tx, runs.c.id == run.id)[0])  # Its lane has changed.
    approvals.end_grants(tx, run)  # Nobody meant "for this task" to last for days.
    tx.run(delete(sleeps).where(_c.run_id == run.id))
    where = {"run_id": run.id, "channel_id": run.channel_id, "thread": run.place.thread}
    what = {"response": sleep.response, "for_reply": sleep.for_reply, "notice": run.reply_key}
    tx.run(sleeps.insert(), where | what)
    set_timer(tx, Timer(JOB, run.channel_id, str(run.id), sleep.until))
    audit.record_for(tx, run, "run_asleep", until=sleep.until, for_reply=sleep.for_reply)
    post = None
    if sleep.message:
        footer = sleep.words[0].upper() + sleep.words[1:]
        post = Post(sleep.message, footer=footer, buttons=(endings.stop_button(run),))
    services.outbox.put(tx, endings.reply_address(run), post, ctx.transcript.people)


def _step_aside(tx: Tx, services: Services, run: Run) -> None:
    """The thread's talk starts afresh from its messages, and takes what was queued behind."""
    thread = run.place.thread
    if not run.lane:
        old = find_conversation(tx, run.channel_id, thread)
        change_conversation(tx, old.id, lane=f"{BESIDE}{run.key}")
        new = open_conversation(tx, run.channel_id, thread)
        change_conversation(tx, new, muted=old.muted, floor=old.floor)
    for behind in unfinished_in(tx, run.conversation_id)[1:]:
        talk = open_conversation(tx, run.channel_id, thread)
        change_run(tx, behind.id, conversation_id=talk)
        tx.then(services.engine.wake, run.channel_id, talk)


def ring(tx: Tx, services: Services, timer: Timer) -> None:
    for run in find_runs(tx, runs.c.id == int(timer.key)):
        if not approvals.pending_for(tx, run):
            endings.resume(tx, services, run)


def awaiting(tx: Tx, channel_id: int, thread: str) -> Run | None:
    """The task that last asked for a reply here. While it works on one, it gets the next too."""
    for row in tx.all(_IN_THREAD, {"channel_id": channel_id, "thread": thread}):
        if row.for_reply:
            run = find_runs(tx, runs.c.id == row.run_id)[0]
            if run.state != "waiting" or (row.notice and not approvals.pending_for(tx, run)):
                return run
    return None


def notices(tx: Tx, found: Iterable[Run]) -> dict[int, str]:
    """For each of these runs that is asleep, the outbox key of the message that says so."""
    waiting = [run.id for run in found if run.kind == KIND and run.state == "waiting"]
    query = select(_c.run_id, _c.notice).where(_c.run_id.in_(waiting), _c.notice != "")
    return dict(tx.all(query)) if waiting else {}


def wake_up(tx: Tx, services: Services, run: Run, response: int) -> bool:
    """False if the run has yet to sleep on this response's call."""
    row = tx.one(select(sleeps).where(_c.run_id == run.id, _c.response == response))
    if row:
        _tidy(tx, services, run, row)
        tx.run(update(sleeps).where(_c.run_id == run.id).values(notice=""))
        change_run(tx, run.id, result=None)
    return bool(row)


def after_run(tx: Tx, services: Services, run: Run) -> None:
    if run.kind == KIND and (row := tx.one(select(sleeps).where(_c.run_id == run.id))):
        _tidy(tx, services, run, row)
        tx.run(delete(sleeps).where(_c.run_id == run.id))


def _tidy(tx: Tx, services: Services, run: Run, row: Row) -> None:
    """Take the Stop button and the waking time off its message, if that still stands."""
    cancel_timer(tx, JOB, run.channel_id, str(run.id))
    if not row.notice or not (parcel := tx.one(select(outbox).where(outbox.c.key == row.notice))):
        return
    sent = (messages.c.channel_id == run.channel_id) & messages.c.key.in_(orjson.loads(parcel.sent))
    parts = tx.all(select(messages.c.text).where(sent, ~messages.c.deleted))
    if len(parts) == 1:
        address = Address(row.notice, run.channel_id, run.place, run.id)
        services.outbox.put(tx, address, Post(parts[0].text), dict(MENTION.findall(parts[0].text)))
