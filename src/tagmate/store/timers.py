"""Timers: rows that say which job to do for a channel, and when."""

from dataclasses import dataclass
from functools import lru_cache

from sqlalchemy import Executable, bindparam, delete, literal, select

from tagmate.store.database import Tx, upsert
from tagmate.store.schema import channels, timers


@dataclass(frozen=True)
class Timer:
    job: str
    channel_id: int
    key: str  # Tells apart one job's timers in a channel. It may be empty.
    at: float


_c = timers.c
_NAME = ["job", "channel_id", "key"]
_NEW = upsert(timers)
_SET = _NEW.on_conflict_do_update(index_elements=_NAME, set_={"at": _NEW.excluded.at})
_SOONER = _NEW.on_conflict_do_update(
    index_elements=_NAME, set_={"at": _NEW.excluded.at}, where=_NEW.excluded.at < _c.at
)
_ENSURE = _NEW.on_conflict_do_nothing(index_elements=_NAME)
_CANCEL = delete(timers).where(*(_c[name] == bindparam(name) for name in _NAME))
_TAKE = _CANCEL.where(_c.at == bindparam("at"))


def set_timer(tx: Tx, timer: Timer, *, replace: bool = True) -> None:
    """Without `replace`, a timer that is already set keeps its time."""
    tx.run(_SET if replace else _ENSURE, vars(timer))


def set_timer_by(tx: Tx, timer: Timer) -> None:
    """One that is already set for an earlier time keeps it."""
    tx.run(_SOONER, vars(timer))


def cancel_timer(tx: Tx, job: str, channel_id: int, key: str = "") -> None:
    tx.run(_CANCEL, {"job": job, "channel_id": channel_id, "key": key})


def take_timer(tx: Tx, timer: Timer) -> bool:
    """Remove it. False if it was moved, cancelled or taken since it was read."""
    return bool(tx.run(_TAKE, vars(timer)))


def timers_until(tx: Tx, until: float, jobs: list[str], platforms: list[str]) -> list[Timer]:
    return [Timer(*row) for row in tx.all(_next(tuple(jobs), tuple(platforms)), {"until": until})]


@lru_cache(8)
def _next(jobs: tuple[str, ...], platforms: tuple[str, ...]) -> Executable:
    """It is run twice a second, so it is written out once."""
    return (
        select(timers)
        .join(channels)
        .where(
            _c.at <= bindparam("until"),
            # As an expression, or each look would go by the key's index through a job's timers.
            _c.job.concat("").in_(list(map(literal, jobs))),
            channels.c.platform.in_(list(map(literal, platforms))),
        )
        .order_by(_c.at)
        .limit(200)
    )
