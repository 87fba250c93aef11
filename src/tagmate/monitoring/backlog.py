"""What waits in the database, for the whole installation. It is read when metrics are asked for."""

import time
from dataclasses import dataclass

from sqlalchemy import case, func, select

from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import outbox, runs

_r, _o, _before = runs.c, outbox.c, runs.alias()
_BY_STATE = select(_r.state, func.count()).where(UNFINISHED).group_by(_r.state)
_BEHIND = select(_before.c.id).where(
    _before.c.conversation_id == _r.conversation_id,
    _before.c.state.in_(("queued", "running", "waiting")),
    _before.c.id < _r.id,
)
# One that is back from an approval was asked for long ago, but has not waited here that long.
_QUEUE = select(func.count(), func.min(case((_r.worked == 0, _r.asked_at)))).where(
    _r.state == "queued", ~_BEHIND.exists()
)
_UNSENT = select(
    func.count(), func.count(_o.error), func.min(case((_o.error.is_(None), _o.created_at)))
).where(_o.body.is_not(None))


@dataclass(frozen=True, slots=True)
class Backlog:
    runs: dict[str, int]
    queue: int  # Runs whose turn it is in their conversation, and that only lack a place.
    queue_age: float
    unsent: int
    refused: int
    unsent_age: float


def backlog(tx: Tx) -> Backlog:
    states = dict.fromkeys(("queued", "running", "waiting"), 0)
    states |= dict(map(tuple, tx.all(_BY_STATE)))
    queue, asked_at = tx.one(_QUEUE)
    owed, refused, made_at = tx.one(_UNSENT)
    return Backlog(states, queue, _age(asked_at), owed - refused, refused, _age(made_at))


def _age(since: float | None) -> float:
    return max(0, time.time() - since) if since else 0
