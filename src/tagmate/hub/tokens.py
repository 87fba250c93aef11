"""Tokens for the hub over HTTP. One is for a project, or for one agent in it."""

import hashlib
import secrets
import time
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, insert, select

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.hub.projects import Project
from tagmate.hub.tables import projects, tokens
from tagmate.store.database import Row, Tx

PATH, PREFIX = "/hub/mcp", "tagmate_hub_"
_ALL = select(tokens.c.id, tokens.c.agent, tokens.c.created_at, projects.c.name).join_from(
    tokens, projects, tokens.c.project == projects.c.id
)
_HOLDER = (
    select(tokens.c.agent, projects)
    .join_from(tokens, projects, tokens.c.project == projects.c.id)
    .where(tokens.c.digest == bindparam("digest"))
)


def issue(tx: Tx, by: Person, project: Project, agent: str = "") -> tuple[int, str]:
    """Its number and the token itself, of which only a digest is kept."""
    from tagmate.hub.registering import introduce  # Every server loads this module.

    require(by, Role.OPERATOR, "make a hub token")
    handle = introduce(tx, project, agent).handle if agent else ""
    token = PREFIX + secrets.token_urlsafe(32)
    row = {"digest": _digest(token), "project": project.id, "agent": handle}
    number = tx.one(insert(tokens).returning(tokens.c.id), row | {"created_at": time.time()}).id
    audit.record(
        tx, "settings", by.id, None, change="hub token", id=number, of=[project.name, handle]
    )
    return number, token


def revoke(tx: Tx, by: Person, number: int) -> None:
    require(by, Role.OPERATOR, "revoke a hub token")
    if not tx.run(delete(tokens).where(tokens.c.id == number)):
        raise TagmateError(f"There is no token {number}. See `tagmate agents token list`.")
    audit.record(tx, "settings", by.id, None, change="hub token revoked", id=number)


def all_tokens(tx: Tx) -> Sequence[Row]:
    return tx.all(_ALL.order_by(tokens.c.id))


def holder(tx: Tx, token: str) -> tuple[Project, str] | None:
    """Its project, and its agent if it is for one."""
    row = tx.one(_HOLDER, {"digest": _digest(token)})
    return (Project(*row[1:]), row.agent) if row else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
