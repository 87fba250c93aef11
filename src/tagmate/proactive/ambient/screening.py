"""Whether a watched message is still worth the model's time, as things stand now."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, select

from tagmate.proactive.ambient import record
from tagmate.proactive.ambient.record import DAY
from tagmate.proactive.ambient.signs import closed_by, is_about, says_the_same, topic
from tagmate.proactive.ambient.tables import ACTIVITY, AMBIENT, HEARTBEAT, watched
from tagmate.store.channels import find_conversation
from tagmate.store.database import Row, Tx
from tagmate.store.messages import LINES, Line, thread_lines
from tagmate.store.schema import messages, runs

_SAME_NEWS_FOR = 5 * DAY  # Under a week, so that next week's promise is a new one.

_m, _w = messages.c, watched.c
_ONE = LINES.where(_m.id == bindparam("message"))
_NEXT = (
    LINES.where(_m.at >= bindparam("after"), (_m.thread == _m.key) | (_m.thread == ""))
    .order_by(_m.at, _m.id)
    .limit(30)
)
_THEIRS = (
    LINES.where(_m.at > bindparam("after"), _m.author_id == bindparam("author"))
    .order_by(_m.at.desc())
    .limit(100)
)
_ASKED = select(runs.c.id).where(runs.c.message_id == bindparam("message"))
_RELEASE = delete(watched).where(
    _w.message_id == bindparam("message"), _w.stage == bindparam("which")
)


@dataclass(frozen=True, slots=True)
class Candidate:
    item: Row
    line: Line
    before: list[Line]  # In its thread.
    later: list[Line]  # In its thread, next at top level, or by its author on the same subject.


def find_line(tx: Tx, channel_id: int, message_id: int) -> Line | None:
    row = tx.one(_ONE, {"channel_id": channel_id, "message": message_id})
    return Line._make(row) if row else None


def load(tx: Tx, item: Row) -> Candidate | None:
    if not (line := find_line(tx, item.channel_id, item.message_id)):
        return None
    around = set(thread_lines(tx, item.channel_id, line.thread, 0, 60) if line.thread else ())
    if line.thread in (line.key, "") and item.stage != ACTIVITY:
        around.update(
            map(Line._make, tx.all(_NEXT, {"channel_id": item.channel_id, "after": line.at}))
        )
    if item.stage == HEARTBEAT:  # "Sent the deck" may come days later, and anywhere.
        since = {"channel_id": item.channel_id, "after": line.at, "author": line.author_id}
        subject, theirs = topic(line.text), map(Line._make, tx.all(_THEIRS, since))
        around.update(other for other in theirs if is_about(subject, other))
    ordered = sorted(around | {line}, key=lambda other: (other.at, other.id))
    position = ordered.index(line)
    return Candidate(item, line, ordered[:position], ordered[position + 1 :])


def unwatch(tx: Tx, item: Row) -> None:
    tx.run(_RELEASE, {"message": item.message_id, "which": item.stage})


def dropped_because(tx: Tx, candidate: Candidate, spoken: Sequence[Row]) -> str | None:
    item, line = candidate.item, candidate.line
    conversation = find_conversation(tx, item.channel_id, line.thread)
    if conversation and conversation.muted:
        return "Its thread is muted."
    if line.thread and any(act.disliked and act.thread == line.thread for act in spoken):
        return "A post of mine in its thread got a 👎."
    if any(_is_same(candidate, act) for act in spoken if record.was_raised(act)):
        return "I have raised it already."
    if item.stage == AMBIENT and tx.one(_ASKED, {"message": line.id}):
        return "I read it as a follow-up."
    presume = item.stage == AMBIENT
    if item.stage != ACTIVITY and closed_by(item.matter, line, candidate.later, presume=presume):
        return "A later message dealt with it."
    return None


def _is_same(candidate: Candidate, act: Row) -> bool:
    """People bump, repeat and postpone things. Someone's promise to see to it is a new thing."""
    line, promise = candidate.line, candidate.item.matter == "promise"
    same_author = act.author_id == line.author_id
    if act.message_id == line.id:
        return True
    if promise and not (act.matter == "promise" and same_author):
        return False
    if line.thread and act.thread == line.thread:
        return True
    return act.at > time.time() - _SAME_NEWS_FOR and says_the_same(line.text, act.said or "")
