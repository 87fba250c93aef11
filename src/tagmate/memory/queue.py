"""When curation happens, and what it reads."""

import time
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, func, select, update

from tagmate.core.chat import Message
from tagmate.core.errors import ConfigError
from tagmate.memory.prompt import policy
from tagmate.memory.tables import unread
from tagmate.recall.terms import terms
from tagmate.runtime.context import Scope
from tagmate.runtime.services import Services
from tagmate.runtime.timers import start_run
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import messages, runs
from tagmate.store.timers import Timer, set_timer

KIND = "curation"
QUIET = 120
_LONGEST_WAIT = 1800  # For a conversation that never goes quiet.
_BATCH, _BATCH_CHARS, LONGEST_MESSAGE = 200, 24_000, 4000
_TRIES = 6  # Each waits four times as long as the last: about half a day in all.

_u, _m = unread.c, messages.c
_NEW = upsert(unread)
_QUEUE = _NEW.on_conflict_do_update(
    index_elements=["message_id"], set_={"due": _NEW.excluded.due, "tries": 0, "run_id": None}
)
_COMMAND = select(runs.c.id).where(runs.c.message_id == _m.id, runs.c.kind == "command").exists()
_WAITING = (
    select(unread, _m.key, _m.thread, _m.text, _COMMAND.label("command"))
    .join(messages, _m.id == _u.message_id)
    .where(_u.channel_id == bindparam("channel"))
    .order_by(_u.due)
    .limit(2 * _BATCH)
)
_AT_WORK = (
    select(runs.c.channel_id, func.count())
    .where(UNFINISHED, runs.c.kind == KIND)
    .group_by(runs.c.channel_id)
)


def wanted(scope: Scope) -> bool:
    """A channel that restricts the agent's memory tool restricts curation too."""
    return policy(scope).curate and scope.config.rule("memory_append") in (None, "allow")


async def on_message(scope: Scope, message: Message, message_id: int) -> None:
    """Only those who may ask can teach."""
    if scope.services.refusal(scope.channel, message.author):
        return
    try:
        if wanted(scope):
            await scope.db.write(put, scope.channel_id, message_id)
    except ConfigError:
        return  # Whoever asks here next is told which file is broken.


def put(tx: Tx, channel_id: int, message_id: int) -> None:
    due = time.time() + QUIET
    tx.run(_QUEUE, {"message_id": message_id, "channel_id": channel_id, "due": due})
    set_timer(tx, Timer(KIND, channel_id, "", due), replace=False)


def job(tx: Tx, services: Services, timer: Timer) -> None:
    channel_id, now = timer.channel_id, max(time.time(), timer.at)
    at_work = dict(map(tuple, tx.all(_AT_WORK)))
    # Most places among the runs stay free for replies.
    if channel_id in at_work or len(at_work) > services.settings.tagmate_max_runs // 16:
        return set_timer(tx, Timer(KIND, channel_id, "", now + 5))
    waiting = tx.all(_WAITING, {"channel": channel_id})
    useless = [r.message_id for r in waiting if r.command or not r.text or r.tries >= _TRIES]
    tx.run(delete(unread).where(_u.message_id.in_(useless)))
    due = _due([row for row in waiting if row.message_id not in useless])
    batch = _batch(sorted((row for row, at in due if at <= now), key=lambda row: row.message_id))
    taken = _u.message_id.in_([row.message_id for row in batch])
    if any(len(row.text.split()) > 2 or len(terms(row.text)) > 2 for row in batch):
        run_id = start_run(tx, services, channel_id, KIND, lane=KIND)
        # A run that succeeds removes them. After any other ending they come round again.
        retry = now + QUIET * 4 ** max(row.tries for row in batch)
        tx.run(update(unread).where(taken).values(run_id=run_id, tries=_u.tries + 1, due=retry))
    else:  # "Thanks!" is not worth a model's time.
        tx.run(delete(unread).where(taken))
    if waiting:
        soonest = min((at for _, at in due if at > now), default=now + QUIET)
        backlog = any(at <= now and row not in batch for row, at in due)
        at = now + 5 if backlog else now + QUIET if batch else min(soonest, now + QUIET)
        set_timer(tx, Timer(KIND, channel_id, "", at))
    return None


def _due(waiting: Sequence[Row]) -> list[tuple[Row, float]]:
    """A conversation is a thread, or all the talk outside threads. It is due as a whole."""
    threads = {row.thread for row in waiting if row.thread != row.key}
    talks: dict[str, list[Row]] = {}
    for row in waiting:
        talks.setdefault(row.thread if row.thread in threads else "", []).append(row)
    due = []
    for talk in talks.values():
        fresh = [row.due for row in talk if not row.tries] or [0]
        quiet = min(max(fresh), min(fresh) + _LONGEST_WAIT)
        due += [(row, row.due if row.tries else quiet) for row in talk]
    return due


def _batch(ready: Sequence[Row]) -> Sequence[Row]:
    # One message may be what fails, so later tries take fewer.
    room = _BATCH_CHARS >> max((row.tries for row in ready), default=0)
    for count, row in enumerate(ready[:_BATCH], 1):
        if (room := room - min(len(row.text), LONGEST_MESSAGE) - 50) <= 0:
            return ready[:count]
    return ready[:_BATCH]
