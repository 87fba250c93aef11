"""What follows an erasure: its echoes, each plugin's files, and then the database's old bytes."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import groupby

from sqlalchemy import delete, func, select, update

from tagmate.core.errors import TagmateError
from tagmate.erasure import echoes
from tagmate.erasure.readers import SKEW
from tagmate.recall import scrub
from tagmate.runtime.echo import Echo
from tagmate.runtime.services import Services
from tagmate.store import scrubbing
from tagmate.store.database import Row, Tx
from tagmate.store.migrate import drop_copies
from tagmate.store.schema import outbox, runs, traces

SMALL = 50_000_000  # Bytes. Compacting such a database holds replies up for under a second.
_AT_ONCE = 8_000_000  # Bytes of fingerprints, which take 15 times as much in memory.
_VOUCHING = 10_000
_LOG_SECONDS = 5
AT_WORK = "A run that may have read it is still at work. Its transcript is swept when it ends."
LOG_IN_USE = "The database's log is in use, perhaps by a backup. It is emptied once that ends."

_t = traces.c
_UNSWEPT = (
    select(_t.id, _t.channel_id, _t.at, _t.said_at, func.length(_t.words).label("size"))
    .where(_t.words.is_not(None))
    .order_by(_t.channel_id, _t.id)
)
_SWEPT = select(func.min(_t.at), func.max(_t.id)).where(_t.words.is_(None))


async def sweep(services: Services) -> list[str]:
    """Returns why any of it is left for the next sweep."""
    found, left = await services.db.read(Tx.all, _UNSWEPT), []
    if not found:
        return []
    drop_copies(services.settings.database, after=min(row.said_at for row in found) - SKEW)
    for part in _parts(found):
        left += await _sweep_part(services, part)
    return list(dict.fromkeys(left + await _empty_log(services)))


def compaction_owed_since(tx: Tx) -> float | None:
    since: float | None = tx.one(_SWEPT)[0]
    return since


async def is_small(services: Services) -> bool:
    return await asyncio.to_thread(scrubbing.used_bytes, services.settings.store) <= SMALL


async def compact(services: Services) -> list[str]:
    """Rewrite the word index, in steps, and then the database's file, in one."""
    db = services.db
    if (last := (await db.read(Tx.one, _SWEPT))[1]) is None:
        return []
    first = True
    while await db.write(scrub, first=first):
        first = False
        await asyncio.sleep(0.01)  # Lets another process write.
    await asyncio.to_thread(scrubbing.compact, services.settings.store)
    if left := await _empty_log(services):
        return left
    await db.write(Tx.run, delete(traces).where(_t.id <= last, _t.words.is_(None)))
    return []


def _parts(found: Sequence[Row]) -> Iterator[list[Row]]:
    for _, rows in groupby(found, lambda row: row.channel_id):
        part, size = list[Row](), 0
        for row in rows:
            if part and size + row.size > _AT_ONCE:
                yield part
                part, size = [], 0
            part.append(row)
            size += row.size
        yield part


async def _sweep_part(services: Services, part: Sequence[Row]) -> list[str]:
    db, registry, channel_id = services.db, services.registry, part[0].channel_id
    # Asked first: a run that ends during the sweep may have been passed over.
    at_work = await db.read(_at_work, channel_id, max(row.at for row in part))
    if echo := await db.read(_echo, part):
        await echoes.blot_store(services, channel_id, echo)
    left = [AT_WORK] if echo and at_work else []
    for sweeper in registry.sweeper:
        try:
            await sweeper(services, channel_id, echo)
        except TagmateError as error:
            left.append(str(error))
        except Exception as error:
            registry.report(sweeper.__module__, error)
            left.append(f"{sweeper.__module__} failed: {registry.failures[sweeper.__module__]}")
    if not left:
        done = update(traces).where(_t.id.in_([row.id for row in part]))
        await db.write(Tx.run, done.values(words=None))
    return left


def _echo(tx: Tx, part: Sequence[Row]) -> Echo:
    since = min((row.said_at for row in part if row.size), default=0) - SKEW
    query = select(_t.words).where(_t.id.in_([row.id for row in part]), _t.words.is_not(None))
    if echo := Echo((words for (words,) in tx.all(query)), since):
        # The more was erased, the more of its words are rare, and the further back we look.
        latest = _VOUCHING + sum(row.size for row in part) // 16
        echoes.allow_remaining(tx, part[0].channel_id, echo, latest)
    return echo


def _at_work(tx: Tx, channel_id: int, erased_at: float) -> bool:
    """Whether something that was begun before the erasure is yet to be written down."""
    begun = runs.c.channel_id == channel_id, runs.c.asked_at < erased_at + SKEW
    running = select(runs.c.id).where(*begun, runs.c.ended_at.is_(None), runs.c.state == "running")
    unsent = outbox.c.body.is_not(None), outbox.c.body != "{}", outbox.c.error.is_(None)
    sending = select(outbox.c.key).where(*unsent, outbox.c.run_id == runs.c.id, *begun)
    return bool(tx.one(running) or tx.one(sending))


async def _empty_log(services: Services) -> list[str]:
    emptied = await asyncio.to_thread(scrubbing.empty_log, services.settings.store, _LOG_SECONDS)
    return [] if emptied else [LOG_IN_USE]
