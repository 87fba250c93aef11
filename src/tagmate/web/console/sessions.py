"""One-time links and the sessions that they become. Only a digest of each secret is stored."""

import contextlib
import secrets
import time
import zoneinfo
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Literal

from sqlalchemy import ColumnElement, delete, insert, select, update

from tagmate.core.chat import Person
from tagmate.governance import audit
from tagmate.store.database import Tx
from tagmate.store.local_people import save_account
from tagmate.store.schema import api_tokens, console_sessions, local_people

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 14 * 86400
SINGLE_SIGN_ON_SECONDS = 12 * 3600  # The provider is asked again, so whoever has left is shut out.

Kind = Literal["link", "session"]

_c = console_sessions.c


@dataclass(frozen=True, slots=True)
class Identity:
    """Who someone is. Their role is not part of it, since that can change at any time."""

    platform: str
    workspace: str
    person_id: str
    name: str

    @classmethod
    def local(cls, person: Person) -> "Identity":
        return cls("local", "", person.id, person.name)


def issue_link(tx: Tx, who: Identity, by: str, seconds: float = LINK_SECONDS) -> str:
    """Returns the path, within the console, that signs them in once."""
    audit.record(tx, "console_link", by, None, None, person=f"{who.platform}:{who.person_id}")
    return f"/sign-in/{_issue(tx, 'link', who, seconds)}"


def shell_link(tx: Tx, person: Person) -> str:
    save_account(tx, person, "shell")
    return issue_link(tx, Identity.local(person), person.id)


def find(tx: Tx, kind: Kind, secret: str) -> Identity | None:
    row = tx.one(select(_c.platform, _c.workspace, _c.person_id, _c.name).where(_is(kind, secret)))
    return Identity(*row) if row else None


def redeem(tx: Tx, code: str, timezone: str) -> str | None:
    """Use up a link. Returns the secret of its session."""
    if who := find(tx, "link", code):
        tx.run(delete(console_sessions).where(_is("link", code)))
        return begin(tx, who, "link", timezone)
    return None


def begin(tx: Tx, who: Identity, way: Literal["link", "oidc"], timezone: str) -> str:
    if who.platform == "local":
        seen: dict[str, object] = {"seen_at": time.time()}
        with contextlib.suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
            seen["timezone"] = zoneinfo.ZoneInfo(timezone[:60]).key
        tx.run(update(local_people).where(local_people.c.id == who.person_id).values(seen))
    audit.record(tx, "signed_in", who.person_id, None, None, via=way)
    return _issue(tx, "session", who, SESSION_SECONDS if way == "link" else SINGLE_SIGN_ON_SECONDS)


def end(tx: Tx, secret: str) -> None:
    if who := find(tx, "session", secret):
        tx.run(delete(console_sessions).where(_is("session", secret)))
        audit.record(tx, "signed_out", who.person_id, None)


def end_all(tx: Tx, platform: str, person_id: str) -> None:
    """Their unused links and API tokens too."""
    theirs = api_tokens.c.platform == platform, api_tokens.c.person_id == person_id
    tx.run(delete(api_tokens).where(*theirs))
    tx.run(delete(console_sessions).where(_c.platform == platform, _c.person_id == person_id))


def digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def _issue(tx: Tx, kind: Kind, who: Identity, seconds: float) -> str:
    secret, now = secrets.token_hex(24), time.time()
    tx.run(delete(console_sessions).where(_c.expires_at < now))
    row = {"digest": digest(secret), "kind": kind, "expires_at": now + seconds}
    tx.run(insert(console_sessions), row | asdict(who))
    return secret


def _is(kind: Kind, secret: str) -> ColumnElement[bool]:
    return (_c.digest == digest(secret)) & (_c.kind == kind) & (_c.expires_at > time.time())
