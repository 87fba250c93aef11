"""Putting old messages into the store, in short transactions that start no run."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, insert, select, update

from tagmate.core.chat import Channel, Message
from tagmate.governance.access import closed_because
from tagmate.importers.report import Report
from tagmate.runtime.intake import MAX_MESSAGE
from tagmate.runtime.services import Services
from tagmate.store import journal
from tagmate.store.channels import save_channel
from tagmate.store.database import Tx, dumps
from tagmate.store.schema import channels, cursors, messages

Values = dict[str, Any]

BATCH = 1000
BATCH_CHARACTERS = 1_000_000
LATE_SECONDS = 600  # How long after it was said the platform may still deliver a message.
# Starts an id that only an export knows: the platform gives the teammate another one.
EXPORTED = "export-"

_m = messages.c
_HERE = _m.channel_id == bindparam("channel")
_STORED = select(_m.id, _m.key, _m.edited_at, _m.deleted).where(
    _HERE, _m.key.in_(bindparam("keys", expanding=True))
)
_HEARD = select(_m.at, _m.author_id).where(
    _HERE, _m.at.in_(bindparam("times", expanding=True)), ~_m.key.startswith(EXPORTED)
)
_ADD = insert(messages)
_EDIT = update(messages).where(_m.id == bindparam("message"))


async def store_all(
    services: Services,
    found: Iterable[Channel | Message],
    report: Report,
    progress: Callable[[], object],
) -> None:
    """Reading and writing take turns, which leaves the database free for a running server."""
    ids: dict[str, int | None] = {}
    batch: list[Values] = []
    current, size = None, 0

    async def flush() -> None:
        if current and (channel_id := ids[current.id]) and batch:
            added, edited = await services.db.write(
                store_rows, services, current.platform, channel_id, batch
            )
            report.added += added
            report.edited += edited
            report.known += len(batch) - added - edited
        batch.clear()
        progress()

    for item in found:
        channel = item if isinstance(item, Channel) else item.place.channel
        if channel is not current or len(batch) >= BATCH or size > BATCH_CHARACTERS:
            await flush()
            current, size = channel, 0
            if channel.id not in ids:
                ids[channel.id] = await _open(services, channel, report)
        if isinstance(item, Message):
            batch.append(to_row(services, item))
            size += len(item.text)
    await flush()


async def _open(services: Services, channel: Channel, report: Report) -> int | None:
    settings = services.settings.model_copy(update={"allowed_workspace_ids": frozenset()})
    if closed_because(settings, replace(channel, joined=True)):
        report.notes.append(f"Left out {channel.name or channel.id}: not in SLACK_CHANNEL_IDS.")
        return None
    named = replace(channel, name=services.clean(channel.name))
    channel_id = await services.db.write(open_channel, named)
    report.channels.add(channel_id)
    return channel_id


def open_channel(tx: Tx, channel: Channel) -> int:
    """The row that the live platform uses or will adopt. Ids are unique within a platform."""
    c = channels.c
    same = select(channels).where(c.platform == channel.platform, c.key == channel.id)
    row = tx.one(same.order_by(c.joined.desc(), c.workspace.desc()))
    if row is None:
        return save_channel(tx, replace(channel, joined=False))
    if not row.joined:  # A later export may name it, or show that it has become private.
        kind = channel.kind if row.kind == "public" else row.kind
        tx.run(
            update(channels).where(c.id == row.id).values(name=row.name or channel.name, kind=kind)
        )
    return int(row.id)


def to_row(services: Services, message: Message) -> Values:
    clean, author = services.registry.clean, message.author
    files = [replace(file, name=clean(file.name)) for file in message.files]
    return {
        "key": message.id,
        "thread": message.place.thread,
        "author_id": author.id,
        "author_name": author.name if author.name.isascii() else clean(author.name),
        "author_role": int(author.role),
        "text": clean(message.text[:MAX_MESSAGE]),
        "files": dumps(files) if files else None,
        "at": message.at,
        "edited_at": message.edited_at,
        "addressed": message.addressed,
    }


def store_rows(
    tx: Tx, services: Services, platform: str, channel_id: int, rows: Sequence[Values]
) -> tuple[int, int]:
    """Add what is new and apply later edits. Returns how many of each."""
    latest = {row["key"]: row for row in sorted(rows, key=lambda row: row["edited_at"])}
    horizon, edited = _horizon(tx, services, platform), 0
    for stored in tx.all(_STORED, {"channel": channel_id, "keys": list(latest)}):
        row = latest.pop(stored.key)
        # An edit that intake has yet to hear is left to it: it may add a mention.
        if not stored.deleted and stored.edited_at < row["edited_at"] < horizon:
            content = {name: row[name] for name in ("text", "files", "edited_at")}
            tx.run(_EDIT, {"message": stored.id, **content})
            journal.forget_message(tx, stored.id)
            for eraser in services.registry.eraser:
                services.registry.attempt_now(eraser, tx, services, channel_id, stored.id)
            edited += 1
    new = sorted(latest.values(), key=lambda row: row["at"])
    if times := [row["at"] for row in new if row["key"].startswith(EXPORTED)]:
        heard = set(map(tuple, tx.all(_HEARD, {"channel": channel_id, "times": times})))
        new = [row for row in new if (row["at"], row["author_id"]) not in heard]
    for row in new:
        row["channel_id"], row["unjudged"] = channel_id, row["at"] >= horizon
    if new:
        tx.run(_ADD, new)
    return len(new), edited


def _horizon(tx: Tx, services: Services, platform: str) -> float:
    """Intake may still hear what was said after this, and must not take it for a repeat."""
    now = time.time()
    cursor = tx.one(select(cursors).where(cursors.c.platform == platform))
    heard_until = min(now, cursor.heard_until) if cursor else now
    return max(heard_until - LATE_SECONDS, now - services.settings.tagmate_catch_up_hours * 3600)
