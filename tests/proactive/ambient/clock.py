"""An injected clock for a running Tagmate, which stops at every timer on its way."""

import asyncio
import time

from sqlalchemy import func, select

from tagmate.runtime.timers import ring_due
from tagmate.store.schema import outbox, runs, timers

MINUTE, HOUR, DAY = 60, 3600, 86_400

_NEXT = select(func.min(timers.c.at))
_BUSY = select(
    select(runs.c.id).where(runs.c.state.in_(("queued", "running"))).exists()
    | select(outbox.c.key).where(outbox.c.body.is_not(None), outbox.c.error.is_(None)).exists()
)


async def settle(services):
    """Wait until every hook has run, no run is at work and nothing is left to send."""
    while True:
        await services.db.write(lambda _: None)
        if hooks := [task for task in asyncio.all_tasks() if task.get_name() == "hook"]:
            await asyncio.wait(hooks)
        if not (await services.db.read(lambda tx: tx.one(_BUSY)))[0]:
            return
        await asyncio.sleep(0.005)


async def next_timer(services, until):
    at = (await services.db.read(lambda tx: tx.one(_NEXT)))[0]
    return max(at, time.time()) if at is not None and at <= until else None


async def pass_time(services, clock, until):
    await settle(services)
    while (at := await next_timer(services, until)) is not None:
        clock.move_to(at + 0.001)
        await ring_due(services, time.time())
        await settle(services)
    clock.move_to(max(until, time.time()))
