"""The record of decisions, and how the team took what was said."""

import time
from collections.abc import Sequence

import orjson
from sqlalchemy import bindparam, case, delete, func, insert, select

from tagmate.core.chat import Role
from tagmate.proactive.ambient.tables import AMBIENT, decisions, reactions, sources
from tagmate.store.database import Row, Tx
from tagmate.store.schema import messages, outbox

DAY = 86_400
THUMBS_DOWN = ("-1", "thumbsdown")
_REMEMBERED, _KEPT = 30 * DAY, 90 * DAY

_d, _m = decisions.c, messages.c
_MINE = _d.channel_id == bindparam("channel")
_REACTED = select(reactions.c.emoji).where(reactions.c.decision_id == _d.id)
_DETAILED = select(
    decisions,
    *(_m[name] for name in ("key", "thread", "author_id", "author_name")),
    _m.text.label("said"),
    outbox.c.sent,
    outbox.c.body.is_not(None).label("sending"),
    _REACTED.exists().label("noticed"),
    _REACTED.where(reactions.c.emoji.in_(THUMBS_DOWN)).exists().label("disliked"),
).select_from(
    decisions.outerjoin(messages, _m.id == _d.message_id).outerjoin(outbox, outbox.c.key == _d.post)
)
_NEWEST = _DETAILED.where(_MINE).order_by(_d.at.desc(), _d.id.desc())
_SPEAKS = _d.action.in_(("react", "reply", "task", "nudge"))
_SPOKEN = _NEWEST.where(_d.at > bindparam("since"), _SPEAKS, _d.dry == bindparam("dry"))
_ANSWERED = (
    select(_m.id)
    .where(
        _m.channel_id == bindparam("channel"),
        _m.thread.in_(bindparam("threads", expanding=True)),
        _m.at > bindparam("since"),
        _m.author_role >= int(Role.MEMBER),
    )
    .limit(1)
)
_LAST_REASON = select(_d.reason).where(_d.message_id == bindparam("message")).order_by(_d.id.desc())
_OLD = select(_d.id, _d.run_id).where(_MINE, _d.at < bindparam("before")).limit(500)
_LOOKS = (
    select(func.max(_d.at).label("at"), func.sum(case((_SPEAKS, 1), else_=0)).label("spoke"))
    .where(_MINE, _d.at > bindparam("since"), _d.stage == AMBIENT, _d.run_id.is_not(None))
    .group_by(_d.run_id)
    .order_by(_d.run_id.desc())
)
_ADD = insert(decisions)


def note(tx: Tx, item: Row, action: str, reason: str, dry: bool, **more: object) -> None:
    """Record a decision about a watched message."""
    about = {name: getattr(item, name) for name in ("channel_id", "message_id", "stage", "matter")}
    what = {"action": action, "reason": reason, "text": "", "dry": dry, "at": time.time()}
    tx.run(_ADD, about | what | more)


def note_held(tx: Tx, item: Row, reason: str, dry: bool) -> None:
    """It may be held at every heartbeat. Once is enough to say why."""
    last = tx.one(_LAST_REASON, {"message": item.message_id})
    if not last or last.reason != reason:
        note(tx, item, "held", reason, dry)


def latest(tx: Tx, channel_id: int, limit: int, thread: str | None) -> Sequence[Row]:
    query = _NEWEST.where(~_d.erased).limit(limit)
    return tx.all(query.where(_m.thread == thread) if thread else query, {"channel": channel_id})


def spoken(tx: Tx, channel_id: int, dry: bool) -> Sequence[Row]:
    """What it did unprompted of late, newest first. A dry run keeps a count of its own."""
    return tx.all(_SPOKEN, {"channel": channel_id, "since": time.time() - _REMEMBERED, "dry": dry})


def looks(tx: Tx, channel_id: int, since: float) -> Sequence[Row]:
    """When the model was asked about fresh messages, and whether it `spoke`. Newest first."""
    return tx.all(_LOOKS, {"channel": channel_id, "since": since})


def posted(decision: Row) -> list[str]:
    """The platform's ids of what it posted."""
    return list(orjson.loads(decision.sent or "[]"))


def was_raised(decision: Row) -> bool:
    """A reaction raises nothing, and nor does a task that ended without an answer."""
    if decision.action == "task" and decision.post:
        return bool(decision.sending or posted(decision))
    return bool(decision.action != "react")


def was_answered(tx: Tx, decision: Row) -> bool:
    threads = [thread for thread in (decision.thread, *posted(decision)) if thread]
    values = {"channel": decision.channel_id, "threads": threads, "since": decision.at}
    return tx.one(_ANSWERED, values) is not None


def prune(tx: Tx, channel_id: int) -> None:
    if old := tx.all(_OLD, {"channel": channel_id, "before": time.time() - _KEPT}):
        ids, runs = [row.id for row in old], {row.run_id for row in old if row.run_id}
        tx.run(delete(decisions).where(_d.id.in_(ids) | _d.run_id.in_(runs)))
        tx.run(delete(sources).where(sources.c.run_id.in_(runs)))
        tx.run(delete(reactions).where(reactions.c.decision_id.in_(ids)))
