"""Messages expire, and notes don't. Reads leave out what is due, whether or not it is gone yet."""

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING

import structlog
from sqlalchemy import delete, exists, select, update

from tagmate.core.errors import TagmateError
from tagmate.hub.rules import load_rules
from tagmate.hub.tables import details, rooms
from tagmate.store.database import Database, Tx
from tagmate.store.schema import messages, runs

if TYPE_CHECKING:
    from tagmate.runtime.erasing import Erasure
    from tagmate.runtime.services import Services

log = structlog.get_logger()

EVERY, _FIRST = 3600, 2  # Seconds. A start has more pressing work.
_AT_ONCE = 200

_m = messages.c


async def keep(db: Database, data_dir: Path, services: "Services | None" = None) -> None:
    await asyncio.sleep(_FIRST)
    while True:
        try:
            await expire(db, load_rules(data_dir).kept_since, services)
        except TagmateError as error:  # Erasing can't be undone, so it is never done on a guess.
            log.warning("the hub's old messages stay for now", cause=str(error))
        await asyncio.sleep(EVERY)


async def expire(db: Database, before: float, services: "Services | None" = None) -> None:
    """Where the teammate has worked, what it drew from a message must go too. Only a whole
    Tagmate knows all of that, so without `services` those channels are left to one."""
    worked = exists().where(runs.c.channel_id == rooms.c.channel_id)
    old = exists().where(_m.channel_id == rooms.c.channel_id, _m.at < before, ~_m.deleted)
    due = select(rooms.c.channel_id, worked).where(rooms.c.kind != "notes", old)
    for channel_id, has_runs in await db.read(Tx.all, due):
        while services or not has_runs:
            began = time.monotonic()
            if not await db.write(_step, channel_id, before, services if has_runs else None):
                break
            await asyncio.sleep(time.monotonic() - began)  # Other processes poll for the lock.


def erase_details(tx: Tx, services: "Services", gone: "Erasure") -> None:
    if gone.ids and not gone.edited:
        tx.run(delete(details).where(details.c.message_id.in_(gone.ids)))
    if gone.whole:
        tx.run(update(rooms).where(rooms.c.channel_id == gone.channel_id).values(description=""))


def _step(tx: Tx, channel_id: int, before: float, services: "Services | None") -> int:
    old = _m.channel_id == channel_id, _m.at < before, ~_m.deleted
    found = tx.all(select(messages).where(*old).order_by(_m.at).limit(_AT_ONCE))
    if found and services:
        from tagmate.runtime.erasing import Erasure, erase

        erase(tx, services, Erasure(channel_id, "retention", found, keep_learned=True))
    elif found:
        tx.run(delete(messages).where(_m.id.in_([row.id for row in found])))
    return len(found)
