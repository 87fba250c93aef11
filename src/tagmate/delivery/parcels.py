"""The outbox's rows. A row says what should stand under a key; its writer makes that so."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import ColumnElement, bindparam, case, null, select, update

from tagmate.core.chat import Place
from tagmate.core.platform import Button, Post, Step
from tagmate.store.channels import load_channel
from tagmate.store.database import Row, Tx, dumps, upsert
from tagmate.store.schema import outbox

GIVE_UP_AFTER = 24 * 3600


@dataclass(frozen=True, slots=True)
class Address:
    key: str
    channel_id: int
    place: Place
    run_id: int | None = None


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    path: str  # Of the kept copy, within DATA_DIR.


@dataclass(frozen=True, slots=True)
class Standing:
    """What is known to be on the platform under a key."""

    sent: list[str]
    since: float
    certain: bool  # False if an earlier writer may have sent more than it recorded.


@dataclass(frozen=True, slots=True)
class Parcel:
    address: Address
    content: Post | Upload | None  # None withdraws what was sent.
    version: int
    standing: Standing


_c = outbox.c
_NOTHING = "{}"  # The body of a withdrawal.
_NEW = upsert(outbox).values(version=1)
_STANDING = _c.version, _c.sent, _c.created_at
_PUT = _NEW.on_conflict_do_update(
    index_elements=["key"],
    set_={"version": _c.version + 1, "body": _NEW.excluded.body, "error": null()},
).returning(*_STANDING)
_CLAIM = _NEW.on_conflict_do_nothing().returning(_c.key)
_ONE = select(*_STANDING).where(_c.key == bindparam("parcel"))
_PENDING = select(outbox).where(_c.body.is_not(None))
_CHANGE = update(outbox).where(_c.key == bindparam("parcel"))
_DELIVERED = _CHANGE.values(
    body=case((_c.version == bindparam("delivered"), null()), else_=_c.body), error=None
)


def put(tx: Tx, address: Address, content: Post | Upload | None) -> Parcel:
    body = {type(content).__name__.lower(): content} if content else {}
    version, sent, since = tx.one(_PUT, _row(address) | {"body": dumps(body)})
    return Parcel(address, content, version, Standing(orjson.loads(sent), since, version == 1))


def claim(tx: Tx, address: Address) -> Standing:
    """Note that a draft is about to be sent, so that a later writer knows to look for it."""
    new = bool(tx.one(_CLAIM, _row(address)))
    _, sent, since = tx.one(_ONE, {"parcel": address.key})
    return Standing(orjson.loads(sent), since, new)


def note_sent(tx: Tx, key: str, sent: Sequence[str]) -> None:
    tx.run(_CHANGE, {"parcel": key, "sent": dumps(sent)})


def note_delivered(tx: Tx, parcel: Parcel, sent: Sequence[str]) -> None:
    values = {"parcel": parcel.address.key, "delivered": parcel.version, "sent": dumps(sent)}
    tx.run(_DELIVERED, values)


def note_refused(tx: Tx, parcel: Parcel, error: str) -> None:
    """The row stays pending, so that it is tried again for a day. With an error, it is at rest."""
    same = _CHANGE.where(_c.version == parcel.version)
    tx.run(same, {"parcel": parcel.address.key, "error": error})


def note_taken_up(tx: Tx, parcel: Parcel) -> None:
    tx.run(_CHANGE, {"parcel": parcel.address.key, "error": None})


def take_back(tx: Tx, *where: ColumnElement[bool]) -> None:
    """Empty these rows of what is yet to be sent. A later writer withdraws any draft of it."""
    unsent = update(outbox).where(*where, _c.body.is_not(None), _c.body != _NOTHING)
    tx.run(unsent.where(_c.error.is_not(None)).values(body=None, error=None))  # It has no writer.
    tx.run(unsent.values(body=_NOTHING))


def undelivered(tx: Tx, *where: ColumnElement[bool]) -> list[Parcel]:
    hopeless = _c.error.is_not(None) & (_c.created_at < time.time() - GIVE_UP_AFTER)
    tx.run(update(outbox).where(*where, _c.body.is_not(None), hopeless).values(body=None))
    return [_parcel(tx, row) for row in tx.all(_PENDING.where(*where).order_by(_c.created_at))]


def refused(tx: Tx, channel_id: int) -> list[Parcel]:
    return undelivered(tx, _c.channel_id == channel_id, _c.error.is_not(None))


def pending(tx: Tx, key: str, *, certain: bool) -> Parcel | None:
    row = tx.one(_PENDING.where(_c.key == key))
    return _parcel(tx, row, certain and row.version == 1) if row else None


def _parcel(tx: Tx, row: Row, certain: bool = False) -> Parcel:
    place = Place(load_channel(tx, row.channel_id), row.thread)
    address = Address(row.key, row.channel_id, place, row.run_id)
    standing = Standing(orjson.loads(row.sent), row.created_at, certain)
    return Parcel(address, _content(orjson.loads(row.body)), row.version, standing)


def _row(address: Address) -> dict[str, object]:
    return {
        "key": address.key,
        "channel_id": address.channel_id,
        "thread": address.place.thread,
        "run_id": address.run_id,
        "created_at": time.time(),
    }


def post_from(stored: dict[str, Any]) -> Post:
    stored["steps"] = tuple(Step(**step) for step in stored["steps"])
    stored["buttons"] = tuple(Button(**button) for button in stored["buttons"])
    return Post(**stored)


def _content(body: dict[str, Any]) -> Post | Upload | None:
    if post := body.get("post"):
        return post_from(post)
    return Upload(**body["upload"]) if "upload" in body else None
