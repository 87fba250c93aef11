"""Reading what a channel said before the teammate joined, a page at a time."""

import asyncio
import contextlib
import time
from typing import NamedTuple

import structlog
from sqlalchemy import Column, Double, ForeignKey, Integer, Table, Text, bindparam, func, select

from tagmate.core.chat import Channel
from tagmate.core.errors import PlatformError, RateLimited, TagmateError, Unclear
from tagmate.core.platform import Backlogs, Page
from tagmate.governance.access import closed_because
from tagmate.importers.rows import store_rows, to_row
from tagmate.runtime.services import Services
from tagmate.store.channels import to_channel
from tagmate.store.database import StoreError, Tx, upsert
from tagmate.store.schema import channels, metadata, required

log = structlog.get_logger()

LOOK_EVERY = 20  # Finds the channels that it was invited to while it was not running.
RETRY_AFTER = 15
REFUSED_FOR = 3600

backfills = Table(
    "backfills",
    metadata,
    Column("channel_id", Integer, ForeignKey("channels.id"), primary_key=True),
    required("joined_at", Double),  # The channel's `heard_since`, which a new invitation changes.
    Column("cursor", Text),  # The platform's place in the history; null once it is all read.
    required("due", Double),
)

_b, _c = backfills.c, channels.c
_STARTED = (_b.channel_id == _c.id) & (_b.joined_at == _c.heard_since)
_DUE = func.coalesce(_b.due, 0)
_OWED = (
    select(channels, _b.cursor, _DUE.label("due"))
    .outerjoin(backfills, _STARTED)
    .where(_c.joined, _c.kind != "dm", _b.channel_id.is_(None) | _b.cursor.is_not(None))
    .where(bindparam("now") >= _DUE)
    .order_by(_DUE)
)
_NEW = upsert(backfills)
_SAVE = _NEW.on_conflict_do_update(
    index_elements=["channel_id"],
    set_={name: _NEW.excluded[name] for name in ("joined_at", "cursor", "due")},
)


class _Owed(NamedTuple):
    channel_id: int
    channel: Channel
    source: Backlogs
    joined_at: float
    cursor: str


async def keep_filling(services: Services, joined: asyncio.Event) -> None:
    """Channels take turns, so a small one never waits for a large one."""
    while True:
        joined.clear()
        with contextlib.suppress(StoreError):  # The same page is read again later.
            if owed := await services.db.read(_next, services):
                await _step(services, owed)
                continue
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(joined.wait(), LOOK_EVERY)


def _next(tx: Tx, services: Services) -> _Owed | None:
    for row in tx.all(_OWED, {"now": time.time()}):
        channel, source = to_channel(row), services.registry.platforms.get(row.platform)
        if isinstance(source, Backlogs) and not closed_because(services.settings, channel):
            return _Owed(row.id, channel, source, row.heard_since, row.cursor or "")
    return None


async def _step(services: Services, owed: _Owed) -> None:
    since = owed.joined_at - services.settings.tagmate_backfill_days * 86400
    try:
        page = await owed.source.backlog(owed.channel, since, owed.cursor)
    except Exception as error:
        trace = None if isinstance(error, TagmateError) else error
        where = owed.channel.folder
        log.warning("backfill will be retried", channel=where, cause=str(error), exc_info=trace)
        refused = isinstance(error, PlatformError) and not isinstance(error, Unclear | RateLimited)
        pause = REFUSED_FOR if refused else RETRY_AFTER
        await services.db.write(_keep, services, owed, Page((), owed.cursor), pause)
    else:
        await services.db.write(_keep, services, owed, page, 0)


def _keep(tx: Tx, services: Services, owed: _Owed, page: Page, pause: float) -> None:
    rows = [to_row(services, message) for message in page.messages]
    store_rows(tx, services, owed.channel.platform, owed.channel_id, rows)
    place = {"cursor": page.cursor, "due": time.time() + pause}
    tx.run(_SAVE, {"channel_id": owed.channel_id, "joined_at": owed.joined_at, **place})
