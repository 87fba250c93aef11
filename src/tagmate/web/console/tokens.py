"""API tokens. One acts as its owner, with the role that they have now, and can only do less."""

import secrets
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import ColumnElement, delete, func, insert, select, update

from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.store.database import Row, Tx
from tagmate.store.schema import api_tokens
from tagmate.web.console.sessions import Identity, digest

API = "/api/v1"
MAX_TOKENS = 50  # For one person.

Permission = Literal["read", "ask", "approve", "write"]

_c = api_tokens.c


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    label: str
    owner: Identity
    permissions: tuple[str, ...]
    channels: frozenset[int] | None  # None is all that its owner has.
    expires_at: float
    used_at: float  # To the minute, or 0.


def issue(
    tx: Tx,
    owner: Identity,
    label: str,
    permissions: Collection[Permission],
    channels: Collection[int] | None,
    days: int,
) -> str:
    """Returns its secret."""
    if tx.one(select(func.count()).where(_of(owner)))[0] >= MAX_TOKENS:
        raise TagmateError(f"You have {MAX_TOKENS} tokens. Revoke one first.")
    secret = f"tgm_{secrets.token_hex(24)}"
    reach = {
        "permissions": " ".join(dict.fromkeys(permissions)),
        "channels": None if channels is None else " ".join(map(str, sorted(channels))),
        "expires_at": time.time() + days * 86400,
    }
    row = {"digest": digest(secret), "label": label, "used_at": 0, **reach, **asdict(owner)}
    number = tx.one(insert(api_tokens).returning(_c.id), row).id
    audit.record(tx, "token_created", owner.person_id, None, None, token=number, **reach)
    return secret


def find(tx: Tx, secret: str) -> Token | None:
    live = _c.digest == digest(secret), _c.expires_at > time.time()
    return _token(row) if (row := tx.one(select(api_tokens).where(*live))) else None


def listed(tx: Tx, owner: Identity | None) -> list[Token]:
    """With no owner, everyone's."""
    query = select(api_tokens).order_by(_c.id.desc())
    return list(map(_token, tx.all(query.where(_of(owner)) if owner else query)))


def revoke(tx: Tx, number: int, by: Identity, *, anyones: bool) -> None:
    removal = delete(api_tokens).where(_c.id == number)
    if not tx.run(removal if anyones else removal.where(_of(by))):
        raise TagmateError("There is no such token, or it is not yours.")
    audit.record(tx, "token_revoked", by.person_id, None, None, token=number)


def note_use(tx: Tx, number: int) -> None:
    tx.run(update(api_tokens).where(_c.id == number).values(used_at=time.time()))


def _of(owner: Identity) -> ColumnElement[bool]:
    return (_c.platform == owner.platform) & (_c.person_id == owner.person_id)


def _token(row: Row) -> Token:
    owner = Identity(row.platform, row.workspace, row.person_id, row.name)
    channels = None if row.channels is None else frozenset(map(int, row.channels.split()))
    permissions = tuple(row.permissions.split())
    return Token(row.id, row.label, owner, permissions, channels, row.expires_at, row.used_at)
