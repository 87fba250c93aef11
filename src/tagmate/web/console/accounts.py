"""Who can sign in and talk in local channels. Each change authorises, writes and audits."""

import re
import secrets
from dataclasses import replace

from sqlalchemy import delete

from tagmate.core.chat import Person, Role
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.store.database import Tx
from tagmate.store.local_people import Account, all_accounts, find_account, save_account
from tagmate.store.schema import local_people
from tagmate.web.console import sessions

INVITATION_DAYS = 7
MAX_NAME = 60


def tidy_name(name: str) -> str:
    """Without what would end a mention, or hide text."""
    return " ".join(re.sub("[<>|@]", " ", "".join(filter(str.isprintable, name))).split())


def invite(tx: Tx, by: Person, name: str, role: Role) -> tuple[Person, str]:
    """Returns them, and the path that signs them in."""
    require(by, Role.OPERATOR, "invite someone")
    if not 0 < len(name := tidy_name(name)) <= MAX_NAME:
        raise TagmateError(f"Give a name of 1 to {MAX_NAME} characters.")
    taken = {"tagmate", *(account.person.name.casefold() for account in all_accounts(tx))}
    if name.casefold() in taken:
        raise TagmateError(f"Someone here is called {name} already. Add a surname or an initial.")
    # The random part keeps a new Sam from inheriting what an earlier one could do.
    stem = "-".join(re.findall("[a-z0-9]+", name.lower()))[:30] or "person"
    person = Person(f"{stem}-{secrets.token_hex(3)}", name, role)
    save_account(tx, person, "invited")
    audit.record(tx, "invited", by.id, None, None, person=person.id, role=role.name.lower())
    return new_link(tx, by, person.id)


def new_link(tx: Tx, by: Person, person_id: str) -> tuple[Person, str]:
    person = _invited(tx, by, person_id).person
    who = sessions.Identity.local(person)
    return person, sessions.issue_link(tx, who, by.id, INVITATION_DAYS * 86400)


def set_role(tx: Tx, by: Person, person_id: str, role: Role) -> Person:
    if by.id == person_id:
        raise NotAllowed("Another operator must change your role.")
    person = replace(_invited(tx, by, person_id).person, role=role)
    save_account(tx, person, "invited")
    audit.record(tx, "role_changed", by.id, None, None, person=person.id, role=role.name.lower())
    return person


def remove(tx: Tx, by: Person, person_id: str) -> Person:
    """They are signed out, and their schedules pause. What they said stays."""
    if by.id == person_id:
        raise NotAllowed("Another operator must remove you.")
    person = _find(tx, by, person_id).person
    drop(tx, person.id, by.id)
    return person


def drop(tx: Tx, person_id: str, actor: str) -> None:
    if tx.run(delete(local_people).where(local_people.c.id == person_id)):
        sessions.end_all(tx, "local", person_id)
        audit.record(tx, "person_removed", actor, None, None, person=person_id)


def _find(tx: Tx, by: Person, person_id: str) -> Account:
    require(by, Role.OPERATOR, "manage people")
    if not (account := find_account(tx, person_id)):
        raise TagmateError("That person is no longer here.")
    return account


def _invited(tx: Tx, by: Person, person_id: str) -> Account:
    if (account := _find(tx, by, person_id)).origin != "invited":
        way = "the shell" if account.origin == "shell" else "single sign-on"
        raise TagmateError(f"{account.person.name} gets their role and their sign-in from {way}.")
    return account
