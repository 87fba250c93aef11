"""Received files last no longer than the messages that they came from."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import select

from tagmate.runtime.context import Context
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx
from tagmate.store.messages import LINES, Line
from tagmate.store.schema import messages
from tagmate.tools.workspace.received import Origin, Received


async def keep(ctx: Context, path: str, content: bytes, origin: Origin) -> bool:
    """Store a file for this thread. False: one of its messages was deleted meanwhile."""
    received = Received(ctx.folder, ctx.place.thread)

    def erase_if_deleted(tx: Tx) -> bool:
        for message_id in (gone := _deleted(tx, origin.sources)):
            with suppress(FileNotFoundError):
                received.erase(message_id, ())
        return bool(gone)

    async def store() -> bool:
        await asyncio.to_thread(received.keep, path, content, origin)
        return not await ctx.db.write(erase_if_deleted) if origin.sources else True

    # Deleting a request also stops its run, which must not skip the second step.
    return await asyncio.shield(store())


async def deleted(ctx: Context, sources: Collection[int]) -> set[int]:
    """Ask after slow work: a deletion removes only what was journalled before it."""
    return await ctx.db.write(_deleted, sources) if sources else set()


def erase(tx: Tx, services: Services, channel_id: int, message_id: int) -> None:
    """Done before the commit, so that a crash can't leave the files behind."""
    received = Received(services.settings.channels_dir / load_channel(tx, channel_id).folder)
    if received.cites(message_id):
        received.erase(message_id, _attached(tx, channel_id, message_id))


def _deleted(tx: Tx, sources: Collection[int]) -> set[int]:
    query = select(messages.c.id).where(messages.c.id.in_(sources), messages.c.deleted)
    return {row.id for row in tx.all(query)}


def _attached(tx: Tx, channel_id: int, message_id: int) -> Collection[str]:
    row = tx.one(LINES.where(messages.c.id == message_id), {"channel_id": channel_id})
    return {file.id for file in Line._make(row).attachments} if row else ()
