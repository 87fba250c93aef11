"""Writes that nobody waits for, and that a full disk or an absent server must only delay."""

import asyncio
from collections.abc import Callable

import structlog

from tagmate.store.database import Database, Fenced, StoreError, Tx

log = structlog.get_logger()

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30


def owe(db: Database, work: Callable[..., object], *args: object, **kwargs: object) -> None:
    """Write now, in order with other writes. If the store fails, try again until it works."""

    def write(tx: Tx) -> None:
        work(tx, *args, **kwargs)

    def attempt(pause: float) -> None:
        db.write(write).add_done_callback(lambda done: check(done, pause))

    def check(done: asyncio.Future[None], pause: float) -> None:
        error = None if done.cancelled() else done.exception()
        if isinstance(error, Fenced):
            return  # The worker that took over settles what this one left.
        if isinstance(error, StoreError):
            done.get_loop().call_later(pause, attempt, min(pause * 2, LONGEST_PAUSE))
        elif error:
            log.error("a write was dropped", exc_info=error)

    attempt(FIRST_PAUSE)
