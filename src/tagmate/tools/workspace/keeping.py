"""Received files last no longer than the messages that they came from."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from tagmate.runtime.context import Context
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx
from tagmate.store.messages import LINES, Line
from tagmate.store.schema import messages
from tagmate.tools.workspace import tree
from tagmate.tools.workspace.limits import MB
from tagmate.tools.workspace.received import Origin, Received

_MOST_BLOTTED = 4 * MB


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


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    """Done before the commit, so that a crash can't leave the files behind."""
    channel_id = gone.channel_id
    received = Received(services.settings.channels_dir / load_channel(tx, channel_id).folder)
    for message_id in received.cited(gone.ids):
        received.erase(message_id, _attached(tx, channel_id, message_id))
    if gone.rest and not gone.rest.person:  # A scheduled run's results cite no message.
        received.erase_between(gone.rest.since, gone.rest.until)


async def sweep(services: Services, channel_id: int, echo: Echo) -> None:
    """Take an erased message's wording out of the text files that were written since."""
    folder = (
        services.settings.channels_dir / (await services.db.read(load_channel, channel_id)).folder
    )
    if echo:
        for root in (
            folder / "workspace",
            folder / "artifacts",
            folder / "shared",
            *Received(folder).results(),
        ):
            if root.exists():
                await asyncio.to_thread(_blot, root, echo)


def _blot(root: Path, echo: Echo) -> None:
    for entry in list(tree.walk(root)):
        if not entry.is_file or entry.info.st_ctime < echo.since - 1:
            continue
        try:
            text = tree.read(root, entry.parts, _MOST_BLOTTED)[0].decode()
        except (OSError, UnicodeDecodeError):
            continue
        if (blotted := echo.blot(text, sparing=True)) != text:
            tree.write(root, entry.parts, blotted.encode())


def _deleted(tx: Tx, sources: Collection[int]) -> set[int]:
    query = select(messages.c.id).where(messages.c.id.in_(sources), messages.c.deleted)
    return {row.id for row in tx.all(query)}


def _attached(tx: Tx, channel_id: int, message_id: int) -> Collection[str]:
    row = tx.one(LINES.where(messages.c.id == message_id), {"channel_id": channel_id})
    return {file.id for file in Line._make(row).attachments} if row else ()
