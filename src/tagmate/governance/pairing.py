"""Which servers, groups and direct chats the operator has let in."""

import re
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, delete, insert, select, update

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.core.platform import Unit
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.schema import channels, pairings

CODE_SECONDS = 3600
MOST_CODES = 20  # For each platform. Each holds its place for the hour, so it is a rate too.
_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # None is easily read as another.
_BY_ID = re.compile(r"([a-z0-9_]{1,40}):([\w.:@-]{1,200})", re.IGNORECASE)

_c = pairings.c
_PAIRED_AT = select(_c.at).where(
    _c.platform == bindparam("platform"), _c.unit == bindparam("unit"), _c.code.is_(None)
)
_WAITING = select(_c.unit).where(_c.platform == bindparam("platform"), _c.code.is_not(None))
_EXPIRE = delete(pairings).where(_c.code.is_not(None), _c.at < bindparam("before"))
_NEW = upsert(pairings)
_PAIR = _NEW.on_conflict_do_update(
    index_elements=["platform", "unit"],
    set_={"code": None, "at": _NEW.excluded.at},
    where=_c.code.is_not(None),
)


@dataclass(frozen=True, slots=True)
class Pairing:
    platform: str
    unit: str
    name: str  # Chosen by whoever owns the chat, so it proves nothing.
    paired: bool  # Otherwise it has been shown a code.
    at: float

    @property
    def id(self) -> str:
        return f"{self.platform}:{self.unit}"


def paired_at(tx: Tx, platform: str, unit: str) -> float | None:
    row = tx.one(_PAIRED_AT, {"platform": platform, "unit": unit})
    return row.at if row else None


def offer_code(tx: Tx, platform: str, unit: Unit) -> str | None:
    """A code for a stranger's chat, unless it has one or too many others do."""
    tx.run(_EXPIRE, {"before": time.time() - CODE_SECONDS})
    waiting = [row.unit for row in tx.all(_WAITING, {"platform": platform})]
    if unit.id in waiting or len(waiting) >= MOST_CODES:
        return None
    code = "".join(secrets.choice(_LETTERS) for _ in range(8))
    name = "".join(filter(str.isprintable, unit.name))[:80]
    row = {"platform": platform, "unit": unit.id, "name": name, "code": code, "at": time.time()}
    tx.run(insert(pairings), row)
    return f"{code[:4]}-{code[4:]}"


def listing(tx: Tx) -> list[Pairing]:
    """Without the codes: only one that was read in a chat shows whose chat it is."""
    rows = tx.all(select(pairings).where(_current()).order_by(_c.platform, _c.at))
    return [_pairing(row) for row in rows]


def allow(tx: Tx, by: Person, code_or_id: str) -> Pairing:
    """Let in the chat that was shown a code, or the one with an id such as `discord:123`."""
    require(by, Role.OPERATOR, "pair a chat")
    given = code_or_id.strip().strip("`.")
    if ":" in given and (named := _BY_ID.fullmatch(given)):
        platform, unit = named[1].lower(), named[2]
    elif row := tx.one(
        select(pairings).where(_c.code == re.sub(r"[\W_]", "", given).upper(), _current())
    ):
        platform, unit = row.platform, row.unit
    else:
        raise TagmateError(
            f"No chat is waiting with the code {given[:40]!r}. A code works once, for an hour; "
            "after that, mention the bot for a new one. An id such as discord:123 works too."
        )
    if tx.run(_PAIR, {"platform": platform, "unit": unit, "name": "", "at": time.time()}):
        audit.record(tx, "paired", by.id, None, None, platform=platform, unit=unit)
    return _pairing(tx.one(select(pairings).where(_is(platform, unit))))


def revoke(tx: Tx, by: Person, name: str) -> Pairing:
    """Make a chat a stranger again. What is stored of it stays, and nothing more runs there."""
    require(by, Role.OPERATOR, "unpair a chat")
    wanted = name.strip().lower()
    paired = [p for p in listing(tx) if p.paired and wanted]
    found = [p for p in paired if wanted in (p.id.lower(), p.unit.lower())] or [
        p for p in paired if wanted == p.name.lower()
    ]
    if len(found) != 1:
        problem = "Several paired chats are" if found else "No paired chat is"
        ids = ", ".join(p.id for p in (found or paired)[:20]) or "none yet"
        raise TagmateError(f"{problem} called {name[:80]!r}. Give one of these ids: {ids}.")
    [pairing] = found
    tx.run(delete(pairings).where(_is(pairing.platform, pairing.unit)))
    inside = (channels.c.workspace == pairing.unit) | (channels.c.key == pairing.unit)
    closing = update(channels).where(channels.c.platform == pairing.platform, inside)
    tx.run(closing.values(joined=False))
    audit.record(tx, "unpaired", by.id, None, None, platform=pairing.platform, unit=pairing.unit)
    return pairing


def move(tx: Tx, platform: str, old: str, new: str) -> None:
    """The platform gave a chat a new id. If it was paired, it still is."""
    if paired_at(tx, platform, old) and not paired_at(tx, platform, new):
        tx.run(delete(pairings).where(_is(platform, new)))
        tx.run(update(pairings).where(_is(platform, old)).values(unit=new))


def _is(platform: str, unit: str) -> ColumnElement[bool]:
    return (_c.platform == platform) & (_c.unit == unit)


def _current() -> ColumnElement[bool]:
    return _c.code.is_(None) | (_c.at >= time.time() - CODE_SECONDS)


def _pairing(row: Row) -> Pairing:
    return Pairing(row.platform, row.unit, row.name, row.code is None, row.at)
