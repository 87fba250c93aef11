"""Who may use a channel's teammate, and for how long it keeps what is said."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from tagmate.commands import access
from tagmate.config.policy import Access, Approvals
from tagmate.erasure import retention
from tagmate.erasure.retention import Retention
from tagmate.web.console.desk import Desk, Done, Edit, Names
from tagmate.web.console.gates import AdminScope, OperatorScope
from tagmate.web.console.tabs import CHANNEL, admin_tab, policy_version

router = Desk("Access and retention")


@dataclass(frozen=True, slots=True)
class Rights:
    version: str
    access: Access
    approvals: Approvals


@dataclass(frozen=True, slots=True)
class Keeping:
    version: str
    retention: Retention


class NewRights(Edit):
    admins: Names | None = None
    askers: Names | None = None
    models: Names | None = None
    bundles: Names | None = None
    outsiders: Literal["off", "channel-only", "full"] | None = None
    approvers: Names | None = None
    requester: bool | None = Field(None, description="Whether people approve their own requests.")
    expire_hours: float | None = None


class NewKeeping(Edit):
    days: int | None = Field(None, description="0 keeps everything. Older chat is erased for good.")
    keep_learned: bool | None = None


@admin_tab(router, "access")
async def show_access(scope: AdminScope) -> Rights:
    return Rights(policy_version(scope), scope.config.access, scope.config.approvals)


@router.action(f"{CHANNEL}/access")
async def set_access(scope: OperatorScope, body: NewRights) -> Done:
    """What is left out stays as it is, and null inherits."""
    scope.seen = body.seen
    await access.set_access(scope, body.given)
    return Done("Saved.")


@admin_tab(router, "retention")
async def show_retention(scope: AdminScope) -> Keeping:
    return Keeping(policy_version(scope), retention.retention_of(scope.config))


@router.action(f"{CHANNEL}/retention")
async def set_retention(scope: OperatorScope, body: NewKeeping) -> Done:
    """What is left out stays as it is, and null inherits."""
    scope.seen = body.seen
    await retention.set_retention(scope, body.given)
    return Done("Saved.")
