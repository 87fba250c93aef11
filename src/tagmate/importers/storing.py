"""Putting what an export holds into the store, in short transactions."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from sqlalchemy import select, update

from tagmate.core.chat import Channel, Deletion, Message
from tagmate.core.report import Report
from tagmate.governance import audit
from tagmate.governance.access import closed_because
from tagmate.importers.rows import Values, store_rows, to_row
from tagmate.platforms.local.names import shell_user
from tagmate.runtime.erasing import delete_messages
from tagmate.runtime.services import Services
from tagmate.store.channels import save_channel
from tagmate.store.database import Tx
from tagmate.store.schema import channels

Found = Channel | Message | Deletion

BATCH = 1000
BATCH_CHARACTERS = 1_000_000


async def store_all(
    services: Services, found: Iterable[Found], report: Report, progress: Callable[[], object]
) -> None:
    """Reading and writing take turns, which leaves the database free for a running server."""
    ids: dict[str, int | None] = {}
    batch: list[Values] = []
    gone: list[str] = []
    current, size, write = None, 0, services.db.write

    async def flush() -> None:
        if current and (channel_id := ids[current.folder]):
            if gone:
                report.deleted += await write(delete_messages, services, channel_id, gone)
            if batch:
                added, edited = await write(
                    store_rows, services, current.platform, channel_id, batch
                )
                report.added += added
                report.edited += edited
                report.known += len(batch) - added - edited
        batch.clear()
        gone.clear()
        progress()

    for item in found:
        channel = _channel_of(item)
        moved = channel is not current and channel != current
        if moved or len(batch) + len(gone) >= BATCH or size > BATCH_CHARACTERS:
            await flush()
            current, size = channel, 0
            if channel.folder not in ids:
                ids[channel.folder] = await open_channel(services, channel, report)
        if isinstance(item, Message):
            batch.append(to_row(services, item))
            size += len(item.text)
        elif isinstance(item, Deletion):
            gone.append(item.id)
    await flush()


def _channel_of(item: Found) -> Channel:
    if isinstance(item, Message):
        return item.place.channel
    return item if isinstance(item, Channel) else item.channel


async def open_channel(services: Services, channel: Channel, report: Report) -> int | None:
    """The row that the live platform uses or will adopt. None if the channel is switched off."""
    settings = services.settings.model_copy(update={"allowed_workspace_ids": frozenset()})
    if closed_because(settings, replace(channel, joined=True)):
        report.note(f"Left out {channel.name or channel.id}: not in SLACK_CHANNEL_IDS.")
        return None
    named = replace(channel, name=services.clean(channel.name[:200]))
    channel_id = await services.db.write(_open, named)
    report.channels.add(channel_id)
    return channel_id


def _open(tx: Tx, channel: Channel) -> int:
    c = channels.c
    # Ids are unique within a platform, so the workspace need not be known.
    same = select(channels).where(c.platform == channel.platform, c.key == channel.id)
    row = tx.one(same.order_by(c.joined.desc(), c.workspace.desc()))
    channel_id: int = row.id if row else save_channel(tx, replace(channel, joined=False))
    if row and not row.joined:  # A later export may say more, or show that it has become private.
        known = {
            name: getattr(row, name) or getattr(channel, name) for name in ("name", "workspace")
        }
        kind = channel.kind if row.kind == "public" else row.kind
        tx.run(update(channels).where(c.id == channel_id).values(kind=kind, **known))
    audit.record(tx, "import", shell_user().id, channel_id)
    return channel_id
