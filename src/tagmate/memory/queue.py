"""When curation happens, and what it reads."""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, func, select, update

from tagmate.core.chat import MENTION, Message
from tagmate.core.errors import ConfigError
from tagmate.memory.prompt import policy
from tagmate.memory.tables import unread
from tagmate.recall.terms import terms
from tagmate.runtime.context import Scope
from tagmate.runtime.services import Services
from tagmate.runtime.timers import start_run
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import conversations, messages, runs
from tagmate.store.timers import Timer, set_timer, set_timer_by

KIND = "curation"
QUIET = 120
_LONGEST_WAIT = 1800  # For a conversation that never goes quiet.
# Talk that the teammate only overheard waits until there is this much, or for this long.
ENOUGH, PATIENCE = 200, 4 * 3600
_BATCH, _BATCH_CHARS, LONGEST_MESSAGE = ENOUGH, 24_000, 4000
_TRIES = 6  # Each waits four times as long as the last: about half a day in all.
_NAMES = re.compile(rf"{MENTION.pattern}|https?://\S+")  # Each is one word, however long.
_COURTESIES = re.compile(
    r":[\w+-]{1,40}:|\b(?:thanks?(?: you)?|thx|cheers|so much|a lot|(?:sounds|looks) good"
    r"|good (?:morning|night)|hi|hello|all|everyone|ok|lol|nice)\b",
    re.IGNORECASE,
)
_ONE_QUESTION = re.compile(r"(?:[^.!?。\n]|\.(?=\w))*+[?？؟]+\W*")

_u, _m, _c = unread.c, messages.c, conversations.c
_NEW = upsert(unread)
_QUEUE = _NEW.on_conflict_do_update(
    index_elements=["message_id"], set_={"due": _NEW.excluded.due, "tries": 0, "run_id": None}
)
_COMMAND = select(runs.c.id).where(runs.c.message_id == _m.id, runs.c.kind == "command").exists()
_ASKED = select(runs.c.id).where(runs.c.message_id == _m.id).exists()
# A chat without threads is one endless conversation, so there only a recent reply counts.
_REPLIED = (
    select(_c.id)
    .where(_c.channel_id == _m.channel_id, _c.thread == _m.thread, _c.lane == "", _c.replied_at > 0)
    .where((_c.thread != "") | (_c.replied_at > _m.at - _LONGEST_WAIT))
    .exists()
)
_WAITING = (
    select(unread, _m.key, _m.thread, _m.text)
    .add_columns(_COMMAND.label("command"), (_ASKED | _REPLIED).label("joined"))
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


@dataclass(frozen=True, slots=True)
class _Talk:
    rows: list[Row]
    quiet_at: float  # It may be read from then on,
    latest: float  # and must be by then.


def wanted(scope: Scope) -> bool:
    """A channel that restricts the agent's memory tool restricts curation too."""
    return policy(scope).curate and scope.config.rule("memory_append") in (None, "allow")


def on_stored(tx: Tx, scope: Scope, message: Message, message_id: int) -> None:
    """Only those who may ask can teach."""
    with contextlib.suppress(ConfigError):  # Whoever asks here next is told which file is broken.
        refused = scope.services.refusal(scope.channel, message.author, scope.config)
        if wanted(scope) and not refused:
            put(tx, scope.channel_id, message_id)


def put(tx: Tx, channel_id: int, message_id: int) -> None:
    due = time.time() + QUIET
    tx.run(_QUEUE, {"message_id": message_id, "channel_id": channel_id, "due": due})
    set_timer_by(tx, Timer(KIND, channel_id, "", due))


def job(tx: Tx, services: Services, timer: Timer) -> None:
    channel_id, now = timer.channel_id, max(time.time(), timer.at)
    at_work = dict(map(tuple, tx.all(_AT_WORK)))
    # Most places among the runs stay free for replies.
    if channel_id in at_work or len(at_work) > services.settings.tagmate_max_runs // 16:
        return set_timer(tx, Timer(KIND, channel_id, "", now + 5))
    waiting = tx.all(_WAITING, {"channel": channel_id})
    useless = [r.message_id for r in waiting if r.command or not r.text or r.tries >= _TRIES]
    tx.run(delete(unread).where(_u.message_id.in_(useless)))
    talks = _talks([row for row in waiting if row.message_id not in useless])
    ready = _ready([talk for talk in talks if talk.quiet_at <= now], now)
    batch = _batch(sorted(ready, key=lambda row: row.message_id))
    taken = _u.message_id.in_([row.message_id for row in batch])
    if _may_teach(batch):
        run_id = start_run(tx, services, channel_id, KIND, lane=KIND)
        # A run that succeeds removes them. After any other ending they come round again.
        retry = now + QUIET * 4 ** max(row.tries for row in batch)
        tx.run(update(unread).where(taken).values(run_id=run_id, tries=_u.tries + 1, due=retry))
    else:
        tx.run(delete(unread).where(taken))
    if len(ready) > len(batch) or (useless and len(waiting) == 2 * _BATCH):
        set_timer(tx, Timer(KIND, channel_id, "", now + 5))
    elif talks:
        soonest = min(talk.quiet_at if talk.quiet_at > now else talk.latest for talk in talks)
        set_timer(tx, Timer(KIND, channel_id, "", now + QUIET if batch else soonest))
    return None


def _talks(waiting: Sequence[Row]) -> list[_Talk]:
    """Each is due as a whole: a thread, all other requests, or all other untagged talk."""
    threads = {row.thread for row in waiting if row.thread != row.key}
    fresh: dict[str | bool, list[Row]] = {}
    for row in waiting:
        if not row.tries:
            fresh.setdefault(row.thread if row.thread in threads else row.joined, []).append(row)
    talks = [_Talk([row], row.due, row.due) for row in waiting if row.tries]
    for rows in fresh.values():
        first, last = rows[0].due, rows[-1].due
        quiet_at = min(last, first + _LONGEST_WAIT)
        joined = any(row.joined for row in rows)
        talks.append(_Talk(rows, quiet_at, quiet_at if joined else first - QUIET + PATIENCE))
    return talks


def _ready(quiet: Sequence[_Talk], now: float) -> list[Row]:
    """What can't wait. If that costs a request, or there is enough, all the rest goes with it."""
    everything = [row for talk in quiet for row in talk.rows]
    due = [row for talk in quiet if talk.latest <= now for row in talk.rows]
    enough = len(everything) >= ENOUGH or sum(map(_size, everything)) >= _BATCH_CHARS
    if any(row.tries for row in due):  # What may be failing takes nothing new down with it.
        return due
    return everything if enough or _may_teach(due) else due


def _may_teach(rows: Sequence[Row]) -> bool:
    """Not thanks, greetings and links alone, nor questions that nobody has answered."""
    if not any(row.joined or not _ONE_QUESTION.fullmatch(row.text) for row in rows):
        return False
    texts = (_NAMES.sub("x", _COURTESIES.sub("", row.text[:LONGEST_MESSAGE])) for row in rows)
    return any(len(re.findall(r"\w\S*", text)) > 2 or len(terms(text)) > 2 for text in texts)


def _size(row: Row) -> int:
    return min(len(row.text), LONGEST_MESSAGE) + 50


def _batch(ready: Sequence[Row]) -> Sequence[Row]:
    # One message may be what fails, so later tries take fewer.
    room = _BATCH_CHARS >> max((row.tries for row in ready), default=0)
    for count, row in enumerate(ready[:_BATCH], 1):
        if (room := room - _size(row)) <= 0:
            return ready[:count]
    return ready[:_BATCH]
