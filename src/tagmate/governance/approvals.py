"""Approvals: rows that bind one person's decision to one exact call."""

import secrets
import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, insert, or_, select, update

from tagmate.config.policy import Approvals
from tagmate.core.chat import Person, Role
from tagmate.core.model import ToolCall
from tagmate.governance.access import is_named
from tagmate.store.database import Tx
from tagmate.store.runs import Run
from tagmate.store.schema import approvals, runs

# granted: allowed, as is the same tool for the rest of the task.
# withdrawn: a newer message or a Stop came before any decision.
State = Literal["pending", "allowed", "granted", "denied", "expired", "withdrawn"]

_c = approvals.c


@dataclass(frozen=True, slots=True)
class Approval:
    id: int
    key: str
    run_id: int
    slot: str
    tool: str
    arguments: str
    reason: str  # Why a guard asked; empty when the tool's rule did.
    notice: str
    state: State
    expires_at: float
    decided_by: str | None


def may_decide(rules: Approvals, run: Run, person: Person) -> bool:
    """Where nobody asked, any member stands in: they could have asked, and approved, themselves."""
    asker = person.role >= Role.MEMBER if run.unasked else person.id == run.requester.id
    own = rules.requester and asker
    return own or is_named(rules.approvers, run.place.channel, person)


def request(tx: Tx, run: Run, slot: str, call: ToolCall, reason: str, hours: float) -> Approval:
    values = {"key": secrets.token_hex(12), "run_id": run.id, "slot": slot, "tool": call.name}
    values |= {"arguments": call.arguments, "reason": reason, "notice": run.reply_key}
    added = insert(approvals).values(state="pending", expires_at=time.time() + hours * 3600)
    return Approval(*tx.one(added.returning(approvals), values))


def by_key(tx: Tx, key: str) -> Approval | None:
    return next(iter(_find(tx, _c.key == key)), None)


def pending_for(tx: Tx, run: Run) -> list[Approval]:
    return _find(tx, _c.run_id == run.id, _c.state == "pending")


def all_pending(tx: Tx) -> list[Approval]:
    waiting = select(runs.c.id).where(runs.c.state == "waiting")
    return _find(tx, _c.run_id.in_(waiting), _c.state == "pending")


def of_task(tx: Tx, run: Run) -> list[Approval]:
    """All approvals of a request and its sub-tasks."""
    return _find(tx, _in_task(run))


def decide(tx: Tx, approval: Approval, state: State, by: str | None = None) -> bool:
    """Only the first decision counts."""
    undecided = update(approvals).where(_c.id == approval.id, _c.state == "pending")
    return bool(tx.run(undecided.values(state=state, decided_by=by)))


def end_grants(tx: Tx, run: Run) -> None:
    tx.run(update(approvals).where(_in_task(run), _c.state == "granted").values(state="allowed"))


def _in_task(run: Run) -> ColumnElement[bool]:
    family = or_(runs.c.id == run.root_id, runs.c.parent_id == run.root_id)
    return _c.run_id.in_(select(runs.c.id).where(family))


def _find(tx: Tx, *where: ColumnElement[bool]) -> list[Approval]:
    return [Approval(*row) for row in tx.all(select(approvals).where(*where))]
