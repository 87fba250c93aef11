"""The limits of a channel and of the installation, and how much of each is used."""

from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import Depends, Request, Response
from pydantic import Field, StrictFloat, StrictInt

from tagmate.commands import limits
from tagmate.commands.budget import line
from tagmate.config.amounts import spelt
from tagmate.config.budget import Budget
from tagmate.config.text import version_of
from tagmate.governance.caps import DOLLAR, Balance
from tagmate.runtime.context import Scope
from tagmate.web.console.desk import Body, Desk, Done, Edit
from tagmate.web.console.gates import AdminScope, Operator, OperatorScope
from tagmate.web.console.tabs import CHANNEL, admin_tab
from tagmate.web.console.views import page

router = Desk("Budgets")

Amount = Annotated[
    str | StrictInt | StrictFloat | None,
    Field(description="Such as 500000, `2M`, `$5` or `none`. Null inherits."),
]


@dataclass(frozen=True, slots=True)
class Use:
    key: str
    installation: bool
    span: str
    money: bool
    used: float  # In tokens or dollars, as are the next two.
    limit: float
    granted: float
    warning: bool

    @classmethod
    def of(cls, balance: Balance) -> Self:
        cap, unit = balance.cap, DOLLAR if balance.cap.money else 1
        amounts = balance.used / unit, balance.limit / unit, balance.granted / unit
        warning = balance.used >= balance.limit * cap.alert
        return cls(cap.key, cap.installation, cap.span, cap.money, *amounts, warning)


@dataclass(frozen=True, slots=True)
class Limits:
    version: str
    limits: dict[str, float | None]  # Those in force.
    own: list[str]  # The keys that its own file sets.
    used: list[Use]


class NewLimits(Edit):
    max_tokens_per_request: Amount = None
    max_usd_per_request: Amount = None
    max_tokens_per_person_per_day: Amount = None
    max_usd_per_person_per_day: Amount = None
    max_tokens_per_person_per_month: Amount = None
    max_usd_per_person_per_month: Amount = None
    max_tokens_per_day: Amount = None
    max_usd_per_day: Amount = None
    max_tokens_per_month: Amount = None
    max_usd_per_month: Amount = None
    alert_at_percent: Amount = None

    @property
    def written(self) -> dict[str, str | None]:
        return {
            key: spelt(value) if isinstance(value, int | float) else value
            for key, value in self.given.items()
        }


class Grant(Body):
    amount: str = Field(min_length=1, max_length=60, description="Such as `500k` or `$5`.")


@admin_tab(router, "budget")
async def show_budget(scope: AdminScope) -> Limits:
    version = version_of(scope.services.files.text(scope.channel.policy_folder, "BUDGET.md"))
    scope.reload()
    own = scope.config.own.sections["limits"].model_fields_set
    return Limits(version, scope.config.budget.model_dump(), sorted(own), await _used(scope))


@router.action(f"{CHANNEL}/budget")
async def set_budget(scope: AdminScope, body: NewLimits) -> Done:
    """A channel admin can only lower a limit. What is left out stays as it is."""
    scope.seen = body.seen
    return _saved(await limits.set_limits(scope, body.written))


@router.action(f"{CHANNEL}/budget/grant")
async def grant_more(scope: OperatorScope, body: Grant) -> Done:
    """Allow more until the day or month ends, under the limit that requests wait at or are near."""
    return Done(f"Granted. {line(await limits.grant(scope, body.amount))}.")


@router.reading("/budget")
async def show_installation_budget(viewer: Operator) -> Limits:
    scope, files = limits.outside_channels(viewer.services, viewer.person), viewer.services.files
    version = version_of(files.text(None, "BUDGET.md"))
    in_force: dict[str, float | None] = dict.fromkeys(Budget.model_fields)
    for cap in viewer.services.meter.caps(None):
        in_force[cap.key] = cap.limit / DOLLAR if cap.money else cap.limit
        in_force["alert_at_percent"] = round(cap.alert * 100, 6)
    own = limits.own_limits(scope, "installation").model_fields_set
    return Limits(version, in_force, sorted(own), await _used(scope))


@router.page("/spend/limits")
async def limits_page(
    request: Request, found: Annotated[Limits, Depends(show_installation_budget)]
) -> Response:
    return await page(request, "limits.html", found=found)


@router.action("/budget")
async def set_installation_budget(viewer: Operator, body: NewLimits) -> Done:
    """Limits on all channels together. What is left out stays as it is."""
    scope = limits.outside_channels(viewer.services, viewer.person)
    scope.seen = body.seen
    return _saved(await limits.set_limits(scope, body.written, "installation"))


async def _used(scope: Scope) -> list[Use]:
    shared = (b for b in (await limits.standing(scope)).balances if not b.cap.pot.personal)
    return [Use.of(b) for b in shared if b.cap.installation != bool(scope.channel_id)]


def _saved(changed: int) -> Done:
    return Done("Saved. The limits apply from the next step." if changed else "Nothing changed.")
