"""Work that nobody has just asked for: ringing timers, and the runs that they start."""

import asyncio
import contextlib
import time
from collections.abc import Collection
from dataclasses import replace

from tagmate.core.chat import Person, Role
from tagmate.runtime.services import Services
from tagmate.store.channels import open_conversation
from tagmate.store.database import StoreError, Tx
from tagmate.store.runs import add_run
from tagmate.store.timers import Timer, set_timer, take_timer, timers_until

TAGMATE = Person("tagmate", "Tagmate", Role.SELF)

# Looking this often also finds timers that other processes set, and survives a suspended machine.
_LOOK_EVERY = 0.5
_RETRY_AFTER = 300


def start_run(
    tx: Tx,
    services: Services,
    channel_id: int,
    kind: str,
    *,
    lane: str,
    thread: str = "",
    requester: Person = TAGMATE,
    instruction: str = "",
    marks: Collection[str] = (),
) -> int:
    """Runs in one lane of one thread go one at a time. The empty lane is the thread's own talk."""
    conversation_id = open_conversation(tx, channel_id, thread, lane)
    tx.then(services.engine.wake, channel_id, conversation_id)
    return add_run(
        tx, channel_id, conversation_id, kind, requester, instruction=instruction, marks=marks
    )


async def keep_time(services: Services) -> None:
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        with contextlib.suppress(StoreError):  # The timers are still there at the next look.
            await ring_due(services, time.time())


async def ring_due(services: Services, now: float) -> None:
    """Do every job that is due at `now`, on the platforms that this process can reach."""
    registry = services.registry
    jobs = [name for name in registry.jobs if services.leads or name not in registry.leading_jobs]
    names = jobs, list(registry.platforms)
    while due := await services.db.read(timers_until, now, *names):
        await asyncio.gather(*(_ring(services, timer, now) for timer in due))


async def _ring(services: Services, timer: Timer, now: float) -> None:
    def ring(tx: Tx) -> None:
        if take_timer(tx, timer):
            services.registry.jobs[timer.job](tx, services, timer)

    try:
        await services.db.write(ring)
    except StoreError:
        raise
    except Exception as error:
        services.registry.report(timer.job, error)
        await services.db.write(set_timer, replace(timer, at=now + _RETRY_AFTER))
