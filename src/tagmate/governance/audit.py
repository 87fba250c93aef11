"""The record of who did what, where and when, as a hash chain.

An entry's hash covers the hash before it and a salted digest of its detail. Erasing drops the
detail and the salt, so the chain holds and the digest gives nothing away.
"""

import os
import re
import time
import traceback
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, insert, select, update

from tagmate.core.errors import TagmateError
from tagmate.store.database import Row, Tx, dumps
from tagmate.store.runs import Run
from tagmate.store.schema import audit

ERASURE = "audit_erased"  # Names erased entries by number, and can't itself be erased.

_c = audit.c
_ADD = insert(audit)
_LAST = select(_c.id, _c.hash).order_by(_c.id.desc()).limit(1)
_NAMED_AT_ONCE = 5000


class Head(NamedTuple):
    """An entry's number and hash. It vouches for every entry up to that one."""

    id: int = 0
    hash: bytes = bytes(32)

    def __str__(self) -> str:
        return f"{self.id}:{self.hash.hex()}"

    @classmethod
    def parse(cls, text: str) -> "Head":
        if not (found := re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", text.strip().lower())):
            raise TagmateError("A head is NUMBER:HASH, as `tagmate audit head` prints it.")
        return cls(int(found[1]), bytes.fromhex(found[2]))


@dataclass(frozen=True, slots=True)
class Verdict:
    head: Head  # The last entry that was found sound.
    erased: int = 0
    problem: str = ""


def record(
    tx: Tx,
    action: str,
    actor: str,
    channel_id: int | None,
    run_id: int | None = None,
    /,
    **detail: object,
) -> None:
    """Call this in the transaction that makes the change, so that neither stands alone.

    Nothing else appends. Writers must take turns from reading the head until they commit, which
    SQLite sees to; two that did not would collide on the number, and never fork the chain.
    """
    tx.run(_ADD, sealed(head(tx), time.time(), channel_id, run_id, actor, action, dumps(detail)))


def sealed(
    last: Head,
    at: float,
    channel_id: int | None,
    run_id: int | None,
    actor: str,
    action: str,
    detail: str,
) -> dict[str, Any]:
    """The row that comes after `last`."""
    facts, salt = (last.id + 1, at, channel_id, run_id, actor, action), os.urandom(16)
    digest = _digest(salt, detail)
    row = dict(zip(("id", "at", "channel_id", "run_id", "actor", "action"), facts, strict=True))
    seal = {"salt": salt, "digest": digest, "hash": _link(last.hash, digest, *facts)}
    return {**row, "detail": detail, **seal}


def record_for(tx: Tx, run: Run, action: str, /, **detail: object) -> None:
    record(tx, action, run.requester.id, run.channel_id, run.id, **detail)


def trace_of(error: BaseException) -> dict[str, object]:
    """Where a fault arose, without its message or any path, which could quote someone."""
    frames = traceback.walk_tb(error.__traceback__)
    where = [f"{f.f_globals.get('__name__')}:{line} {f.f_code.co_name}" for f, line in frames]
    return {"error": type(error).__name__, "trace": where[-20:]}


def head(tx: Tx) -> Head:
    return Head(*(tx.one(_LAST) or ()))


def erase(tx: Tx, *where: ColumnElement[bool], by: str = "tagmate") -> int:
    """Drop the detail of the entries that match, and record that. Returns how many there were."""
    matching = update(audit).where(_c.detail.is_not(None), _c.action != ERASURE, *where)
    ids = sorted(row.id for row in tx.all(matching.values(detail=None, salt=None).returning(_c.id)))
    for start in range(0, len(ids), _NAMED_AT_ONCE):
        record(tx, ERASURE, by, None, entries=ids[start : start + _NAMED_AT_ONCE])
    return len(ids)


def verify(tx: Tx, kept: Head | None = None) -> Verdict:
    """Walk the whole chain. Only a head `kept` elsewhere shows a cut end, or a rewritten chain."""
    last, erased = Head(), 0
    unexplained: set[int] = set()
    for row in tx.connection.execute(select(audit).order_by(_c.id)).yield_per(2000):
        if row.id != last.id + 1:
            return Verdict(last, erased, f"Entry {last.id + 1} was removed.")
        if not _is_sound(row, last.hash):
            return Verdict(last, erased, f"Entry {row.id} was altered or moved.")
        if kept and kept.id == row.id and kept.hash != row.hash:
            problem = f"Entry {row.id} is not the one in that head: the record was rewritten."
            return Verdict(last, erased, problem)
        last = Head(row.id, row.hash)
        if row.detail is None:
            erased += 1
            unexplained.add(row.id)
        elif row.action == ERASURE:
            unexplained.difference_update(orjson.loads(row.detail)["entries"])
    if kept and kept.id > last.id:
        return Verdict(last, erased, f"Entries {last.id + 1} to {kept.id} were removed.")
    if unexplained:
        problem = f"Entry {min(unexplained)} lost its detail, and no erasure is recorded for it."
        return Verdict(last, erased, problem)
    return Verdict(last, erased)


def _is_sound(row: Row, before: bytes) -> bool:
    *facts, detail, salt, digest, hash_ = row
    try:
        intact = detail is None or _digest(salt, detail) == digest
        return bool(intact and _link(before, digest, *facts) == hash_)
    except (TypeError, AttributeError, OverflowError):  # SQLite lets any column hold any type.
        return False


def _digest(salt: bytes, detail: str) -> bytes:
    """The salt is hashed first, so that no detail can be moved into it unnoticed."""
    return sha256(sha256(salt).digest() + detail.encode()).digest()


def _link(before: bytes, digest: bytes, id_: int, at: float, *rest: object) -> bytes:
    return sha256(before + digest + orjson.dumps((id_, round(at * 1e6), *rest))).digest()
