"""The people of local channels. No chat platform vouches for them, so their roles are kept here."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import bindparam, select

from tagmate.core.chat import Person, Role
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.schema import local_people

Origin = Literal["shell", "invited", "oidc"]

_ONE = select(local_people).where(local_people.c.id == bindparam("id"))


@dataclass(frozen=True, slots=True)
class Account:
    person: Person
    origin: Origin
    seen_at: float


def save_account(tx: Tx, person: Person, origin: Origin) -> None:
    values = {"name": person.name, "role": int(person.role), "origin": origin}
    saving = upsert(local_people).on_conflict_do_update(index_elements=["id"], set_=values)
    tx.run(saving, values | {"id": person.id, "timezone": person.timezone, "seen_at": 0})


def find_account(tx: Tx, person_id: str) -> Account | None:
    row = tx.one(_ONE, {"id": person_id})
    return _account(row) if row else None


def all_accounts(tx: Tx) -> list[Account]:
    c = local_people.c
    return [_account(row) for row in tx.all(select(local_people).order_by(c.role.desc(), c.name))]


def _account(row: Row) -> Account:
    return Account(Person(row.id, row.name, Role(row.role), row.timezone), row.origin, row.seen_at)
