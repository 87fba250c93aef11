"""What is waiting for a person: tool calls, and requests that have reached a limit."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Path, Request, Response
from pydantic import Field

from tagmate.commands import limits
from tagmate.config.amounts import dollars
from tagmate.core.chat import Click, Role
from tagmate.core.errors import ConfigError, NotAllowed
from tagmate.governance import approvals
from tagmate.governance.approvals import Approval
from tagmate.governance.caps import DOLLAR
from tagmate.runtime import approving, at_cap
from tagmate.runtime.context import Scope
from tagmate.store.database import Tx
from tagmate.store.runs import Run, find_runs
from tagmate.store.schema import runs
from tagmate.web.console.desk import Body, Desk, Done, Number
from tagmate.web.console.gates import OperatorScope, SignedIn
from tagmate.web.console.tabs import CHANNEL
from tagmate.web.console.viewer import NotFound, Viewer
from tagmate.web.console.views import Entry, page

router = Desk("Approvals")
MENU = [Entry("Approvals", "/approvals", "shield", 25, "member")]


@dataclass(frozen=True, slots=True)
class Waiter:
    run: int
    channel: str
    person: str
    person_name: str
    asked_at: float
    expires_at: float


@dataclass(frozen=True, slots=True)
class Call(Waiter):
    key: str
    tool: str
    arguments: str | None  # JSON. Null in a private channel that you are not in.
    reason: str
    may_decide: bool


@dataclass(frozen=True, slots=True)
class AtLimit(Waiter):
    limit: str
    offer: str  # What a grant adds.


@dataclass(frozen=True, slots=True)
class Waiting:
    calls: list[Call]
    at_limit: list[AtLimit]


class Decision(Body):
    choice: Literal["once", "task", "deny", "halt"] = Field(
        description="Allow once, allow for this task, deny, or deny and stop."
    )


@router.reading("/approvals")
async def list_waiting(viewer: SignedIn) -> Waiting:
    """The calls that you may decide and, where you are an admin, all else that waits."""
    pending, waits = await viewer.services.db.read(_waiting)
    scopes, led = await viewer.scopes(), await viewer.scopes(Role.ADMIN)
    found = Waiting([], [])
    for approval, run in pending:
        scope = scopes.get(run.channel_id)
        if scope and ((may := _may_decide(scope, run)) or run.channel_id in led):
            shown = await viewer.may_read(scope)
            exact = approving.exact_arguments(approval) if shown else None
            call = approval.key, approval.tool, exact, approval.reason * shown, may and shown
            found.calls.append(Call(*_waiter(run), approval.expires_at, *call))
    for wait in waits:
        if wait.run.channel_id in led:
            found.at_limit.append(AtLimit(*_waiter(wait.run), wait.until, wait.words, _offer(wait)))
    return found


@router.page("/approvals")
async def approvals_page(
    request: Request, viewer: SignedIn, found: Annotated[Waiting, Depends(list_waiting)]
) -> Response:
    channels = {s.channel.folder: s.channel for s in (await viewer.scopes()).values()}
    led = {scope.channel.folder for scope in (await viewer.scopes(Role.ADMIN)).values()}
    return await page(request, "approvals.html", found=found, channels=channels, led=led)


@router.action("/approvals/{key}", "approve")
async def decide(
    viewer: SignedIn, key: Annotated[str, Path(max_length=60)], body: Decision
) -> Done:
    """Only the requester and the channel's approvers may, here as in chat."""
    scope, run = await _pending(viewer, key)
    if not await viewer.may_read(scope):
        raise NotAllowed("Only its members can decide a call in a private channel.")
    click = Click(run.place, scope.person, "approve", f"{key}:{body.choice}")
    return Done((await approving.on_click(scope, click)).text)


@router.action(f"{CHANNEL}/runs/{{number}}/grant")
async def grant_to_run(scope: OperatorScope, number: Number) -> Done:
    """Let a request that waits at a limit go on, with what its button in chat offers."""
    balance = await limits.grant(scope, run_id=number)
    return Done(f"The limit is {balance.cap.amount(balance.limit)} for now.")


async def _pending(viewer: Viewer, key: str) -> tuple[Scope, Run]:
    scopes = await viewer.scopes()
    for approval, run in (await viewer.services.db.read(_waiting))[0]:
        if approval.key == key and run.channel_id in scopes:
            return scopes[run.channel_id], run
    raise NotFound("This is no longer waiting for approval.")


def _waiting(tx: Tx) -> tuple[list[tuple[Approval, Run]], list[at_cap.Wait]]:
    pending = {approval.run_id: approval for approval in approvals.all_pending(tx)}
    found = find_runs(tx, runs.c.id.in_(pending))
    return [(pending[run.id], run) for run in found], at_cap.waits(tx)


def _offer(wait: at_cap.Wait) -> str:
    return dollars(wait.offer / DOLLAR) if "_usd_" in wait.cap else f"{wait.offer:,} tokens"


def _may_decide(scope: Scope, run: Run) -> bool:
    try:
        return approvals.may_decide(scope.config.approvals, run, scope.person)
    except ConfigError:
        return False


def _waiter(run: Run) -> tuple[int, str, str, str, float]:
    return run.id, run.place.channel.folder, run.requester.id, run.requester.name, run.asked_at
