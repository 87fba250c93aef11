"""Erasing all that a tombstone covers, in transactions short enough for replies to pass between.

Each step stands alone, so after a crash the same tombstone is simply applied again.
"""

import asyncio
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, CompoundSelect, select, tuple_, update

from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError
from tagmate.delivery import parcels
from tagmate.erasure.hooks import trace
from tagmate.runtime.echo import NAME
from tagmate.runtime.erasing import AT_ONCE, Erasure, erase, erase_detail, readers_of
from tagmate.runtime.recovery import has_company
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels
from tagmate.store.database import Row, Tx
from tagmate.store.runs import UNFINISHED, find_runs
from tagmate.store.schema import audit, messages, outbox, runs, tombstones
from tagmate.store.tombstones import Selection

Progress = Callable[[int], object]  # Told how many messages have gone so far.

RUNS_AT_ONCE = 50
_ENTRIES_AT_ONCE = 100
_MADE = ("received", "workspace", "artifacts", "shared")  # A channel's folders of content.
_m, _r = messages.c, runs.c


@dataclass(slots=True)
class Count:
    messages: int = 0
    runs: int = 0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.messages + other.messages, self.runs + other.runs)


def owed(tx: Tx) -> Sequence[Row]:
    """Erasures that were begun and not finished. Retention looks after its own."""
    return tx.all(select(tombstones).where(tombstones.c.owed, tombstones.c.cause != "retention"))


def selection_of(tombstone: Row) -> Selection:
    all_time = tombstone.cause == "all_time"
    return Selection(tombstone.person, tombstone.since, tombstone.until, all_time)


def channels_under(tx: Tx, channel_id: int | None, platform: str) -> dict[int, Channel]:
    known = all_channels(tx).items()
    return {n: c for n, c in known if channel_id in (None, n) and platform in ("", c.platform)}


def stored_messages(channel_id: int, which: Selection) -> ColumnElement[bool]:
    return (_m.channel_id == channel_id) & which.where(_m.at, _m.author_id) & ~_m.deleted


def stored_runs(channel_id: int, which: Selection) -> ColumnElement[bool]:
    return (_r.channel_id == channel_id) & which.where(_r.asked_at, _r.requester_id) & ~_r.erased


def runs_going(channel_id: int, which: Selection, *, with_files: bool) -> CompoundSelect[Any]:
    """The ids of the runs that `erase` will take: those selected, those that the messages asked
    for or whose files they read, and their sub-tasks."""
    said = stored_messages(channel_id, which)
    asked = select(_m.id).where(_m.id == _r.message_id, said).exists()
    drawn = stored_runs(channel_id, which) | ((_r.channel_id == channel_id) & asked)
    if with_files:
        files = select(_m.id).where(said, _m.files.is_not(None))
        drawn |= _r.id.in_(readers_of(files)) & ~UNFINISHED
    first = select(_r.id).where(drawn, ~_r.erased).cte()
    tasks = select(_r.id).where(_r.parent_id.in_(select(first)), ~_r.erased)
    return select(first).union(tasks)


async def apply(services: Services, tombstone: Row, progress: Progress | None = None) -> Count:
    count, which = Count(), selection_of(tombstone)
    found = await services.db.read(channels_under, tombstone.channel_id, tombstone.platform)
    for channel_id, channel in found.items():
        await erase_in(services, Erasure(channel_id, "forget"), which, count, progress)
        if which.whole:
            await asyncio.to_thread(_empty_folder, services, channel)
    await services.db.write(settle, tombstone.id)
    return count


def settle(tx: Tx, tombstone_id: int) -> None:
    tx.run(update(tombstones).where(tombstones.c.id == tombstone_id).values(owed=False))


async def erase_in(
    services: Services,
    how: Erasure,
    which: Selection,
    count: Count,
    progress: Progress | None = None,
) -> None:
    """Erase one channel's share. `how` has the channel and the cause."""
    db, after = services.db, (which.since, 0)
    names = await db.read(_names, how.channel_id, which) if which.all_time and which.person else []
    # Looking is done beside the writer: one person's messages may be few among millions.
    while found := await db.read(_next_messages, how.channel_id, which, after):
        await _step(services, how, [row.id for row in found], [], count)
        after = found[-1].at, found[-1].id
        if progress:
            progress(count.messages)
    left = await db.read(lambda tx: tx.all(select(_r.id).where(stored_runs(how.channel_id, which))))
    for start in range(0, len(left), RUNS_AT_ONCE):
        await _step(services, how, [], [r.id for r in left[start : start + RUNS_AT_ONCE]], count)
    if how.cause == "forget":
        await _erase_audit(services, how.channel_id, which)
    await db.write(_erase_rest, services, replace(how, rest=which), which, names)


def _next_messages(
    tx: Tx, channel_id: int, which: Selection, after: tuple[float, int]
) -> list[Row]:
    """A request brings its run along, which is the work of many messages."""
    later = stored_messages(channel_id, replace(which, since=after[0]))
    query = select(_m.id, _m.at, _m.addressed).where(later, tuple_(_m.at, _m.id) > after)
    found, requests = [], 0
    for row in tx.all(query.order_by(_m.at, _m.id).limit(AT_ONCE)):
        found.append(row)
        if (requests := requests + row.addressed) >= RUNS_AT_ONCE:
            break
    return found


async def _step(
    services: Services, how: Erasure, message_ids: list[int], run_ids: list[int], count: Count
) -> None:
    def work(tx: Tx) -> Erasure:
        said = tx.all(select(messages).where(_m.id.in_(message_ids), ~_m.deleted))
        ran = find_runs(tx, _r.id.in_(run_ids), ~_r.erased) if run_ids else []
        return erase(tx, services, replace(how, messages=said, runs=ran))

    began = time.monotonic()
    gone = await services.db.write(work)
    count.messages += len(gone.messages)
    count.runs += len(gone.runs)
    if has_company(services):  # Another process polls for the lock, so it must find it free.
        await asyncio.sleep(min(time.monotonic() - began, 0.03))


async def _erase_audit(services: Services, channel_id: int, which: Selection) -> None:
    """The entries of runs have gone with them. These are the others."""
    c = audit.c
    covered = c.channel_id == channel_id, which.where(c.at, c.actor), c.run_id.is_(None)
    found = await services.db.read(Tx.all, select(c.id).where(*covered, c.detail.is_not(None)))
    for start in range(0, len(found), _ENTRIES_AT_ONCE):
        ids = [row.id for row in found[start : start + _ENTRIES_AT_ONCE]]
        await services.db.write(erase_detail, c.id.in_(ids))


def _names(tx: Tx, channel_id: int, which: Selection) -> list[str]:
    query = select(_m.author_name).where(stored_messages(channel_id, which)).distinct()
    return [name for (name,) in tx.all(query)]


def _erase_rest(
    tx: Tx, services: Services, how: Erasure, which: Selection, names: list[str]
) -> None:
    channel_id = how.channel_id
    if which.person:
        theirs = _r.channel_id == channel_id, which.where(_r.asked_at, _r.requester_id)
        tx.run(update(runs).where(*theirs).values(requester_name="", timezone="UTC"))
    else:
        covered = outbox.c.channel_id == channel_id, which.where(outbox.c.created_at, None)
        parcels.take_back(tx, *covered)
    if names:
        trace(tx, channel_id, 0, [(NAME, name) for name in names])
    erase(tx, services, how)


def _empty_folder(services: Services, channel: Channel) -> None:
    for name in _MADE:
        path = services.settings.channels_dir / channel.folder / name
        try:
            if path.exists():
                shutil.rmtree(path)
        except OSError as error:
            raise TagmateError(f"{path} could not be removed: {error}") from None
