"""Old messages as rows of the store. They start no run, and never undo an edit or a deletion."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, insert, select, update

from tagmate.core.chat import Message, Role
from tagmate.runtime.erasing import after_edit
from tagmate.runtime.intake import MAX_MESSAGE
from tagmate.runtime.services import Services
from tagmate.store import tombstones
from tagmate.store.database import Tx, dumps
from tagmate.store.messages import find_message
from tagmate.store.schema import cursors, messages

Values = dict[str, Any]

LATE_SECONDS = 600  # How long after it was said the platform may still deliver a message.
TWIN_SECONDS = 5  # Between an app's reply and the time at which that app noted it down.
# Starts an id that only an export knows: the platform gives the teammate another one.
EXPORTED = "export-"

_m = messages.c
_HERE = _m.channel_id == bindparam("channel")
_STORED = select(_m.id, _m.key, _m.edited_at, _m.deleted, _m.author_role).where(
    _HERE, _m.key.in_(bindparam("keys", expanding=True))
)
_HEARD = select(_m.at, _m.author_id).where(
    _HERE, _m.at.in_(bindparam("times", expanding=True)), ~_m.key.startswith(EXPORTED)
)
_APP_REPLIES = select(_m.key).where(
    _HERE,
    _m.thread == bindparam("thread"),
    _m.at.between(bindparam("start"), bindparam("end")),
    _m.key != _m.thread,
    _m.author_role <= int(Role.BOT),
)
_ADD = insert(messages)
_EDIT = update(messages).where(_m.id == bindparam("message"))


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
    if erased := tombstones.in_channel(tx, channel_id, platform):
        rows = [row for row in rows if not tombstones.causes(erased, row["author_id"], row["at"])]
    latest = {row["key"]: row for row in sorted(rows, key=lambda row: row["edited_at"])}
    horizon, edited = _horizon(tx, services, platform), 0
    for stored in tx.all(_STORED, {"channel": channel_id, "keys": list(latest)}):
        row = latest.pop(stored.key)
        # An edit that intake has yet to hear is left to it: it may add a mention.
        later = stored.edited_at < row["edited_at"] < horizon
        if later and not stored.deleted and stored.author_role != Role.SELF:
            content = {name: row[name] for name in ("text", "files", "edited_at")}
            was = find_message(tx, channel_id, stored.key)
            tx.run(_EDIT, {"message": stored.id, **content})
            after_edit(tx, services, was)
            edited += 1
    new = sorted(latest.values(), key=lambda row: row["at"])
    if platform == "slack":
        new = [row for row in new if not _has_twin(tx, channel_id, row)]
    elif times := [row["at"] for row in new if row["key"].startswith(EXPORTED)]:
        heard = set(map(tuple, tx.all(_HEARD, {"channel": channel_id, "times": times})))
        new = [row for row in new if (row["at"], row["author_id"]) not in heard]
    for row in new:
        row["channel_id"], row["unjudged"] = channel_id, row["at"] >= horizon
    if new:
        tx.run(_ADD, new)
    return len(new), edited


def _has_twin(tx: Tx, channel_id: int, row: Values) -> bool:
    """Whether an app's reply is stored already, under the other of its two ids."""
    if row["author_role"] > Role.BOT or row["thread"] == row["key"]:
        return False
    span = {"start": row["at"] - TWIN_SECONDS, "end": row["at"] + TWIN_SECONDS}
    near = tx.all(_APP_REPLIES, {"channel": channel_id, "thread": row["thread"], **span})
    return any(other.key.startswith(EXPORTED) != row["key"].startswith(EXPORTED) for other in near)


def _horizon(tx: Tx, services: Services, platform: str) -> float:
    """Intake may still hear what was said after this, and must not take it for a repeat."""
    now = time.time()
    cursor = tx.one(select(cursors).where(cursors.c.platform == platform))
    heard_until = min(now, cursor.heard_until) if cursor else now
    return max(heard_until - LATE_SECONDS, now - services.settings.tagmate_catch_up_hours * 3600)
