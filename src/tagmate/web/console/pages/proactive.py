"""What a channel's teammate does unasked: schedules and ambient mode."""

import time
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response
from pydantic import Field

from tagmate.core.errors import TagmateError
from tagmate.core.zones import find_zone
from tagmate.proactive import cron, moments
from tagmate.proactive.ambient import changes as ambient
from tagmate.proactive.ambient.changes import MAX_DECISIONS, Decision, Status
from tagmate.proactive.ambient.policy import Mode
from tagmate.proactive.schedules import changes as schedules
from tagmate.proactive.schedules import commands
from tagmate.runtime import wording
from tagmate.web.console.desk import Body, Desk, Done, Edit, Number
from tagmate.web.console.gates import AdminScope, MemberScope, OperatorScope, SignedIn
from tagmate.web.console.tabs import CHANNEL, admin_tab, policy_version, tab

router = Desk("Schedules and ambient mode")


@dataclass(frozen=True, slots=True)
class Schedule:
    id: int
    instruction: str
    cron: str  # Empty for a one-off.
    timing: str
    next_at: float
    creator_name: str
    paused: str  # Why.
    run: int | None  # While it runs.


@dataclass(frozen=True, slots=True)
class Ambient:
    version: str
    status: Status
    decisions: list[Decision]


class NewSchedule(Body):
    instruction: str
    cron: str | None = Field(None, max_length=200, description="Such as `0 9 * * 1-5`.")
    at: str | None = Field(None, max_length=200, description="For a one-off: `tomorrow 9:00`.")
    timezone: str | None = Field(None, max_length=100, description="By default, your own.")


class NewMode(Edit):
    mode: Mode


class Tuning(Edit):
    timezone: str | None = None
    quiet_hours: str | None = None
    heartbeat: str | None = None
    posts_per_hour: int | None = None
    posts_per_day: int | None = None
    budget_percent: float | None = None
    wait_minutes: float | None = None
    nudge_after_hours: float | None = None
    review_after_messages: int | None = None


@router.reading(f"{CHANNEL}/schedules")
async def list_schedules(viewer: SignedIn, scope: MemberScope) -> list[Schedule]:
    await viewer.open(scope)
    return [
        Schedule(
            *(s.id, s.instruction, s.cron, cron.in_words(s.cron, s.tzinfo) if s.cron else "once"),
            *(s.slot, s.creator_name, s.paused, s.run_id),
        )
        for s in await schedules.list_schedules(scope)
    ]


@router.page(f"{CHANNEL}/schedules")
async def schedules_tab(
    request: Request,
    viewer: SignedIn,
    scope: MemberScope,
    found: Annotated[list[Schedule], Depends(list_schedules)],
) -> Response:
    is_here = viewer.identity.platform == scope.channel.platform
    return await tab(request, scope, "schedules", found=found, may_add=is_here)


@router.action(f"{CHANNEL}/schedules")
async def add_schedule(viewer: SignedIn, scope: MemberScope, body: NewSchedule) -> Done:
    """It runs with your rights in that chat, so you must be signed in as someone who is in it."""
    if viewer.identity.platform != scope.channel.platform:
        raise TagmateError("A schedule runs in its creator's name, so ask for it in that chat.")
    if bool(body.cron) == bool(body.at):
        raise TagmateError("Give either a cron expression or one time.")
    zone = find_zone(body.timezone) if body.timezone else wording.zone(scope.person)
    when = body.cron or moments.ahead(moments.parse(body.at or "", zone, time.time()), zone)
    made = await schedules.create(scope, schedules.Plan(body.instruction, when, zone))
    return Done(f"It runs {commands.timing(made)}.", made.id)


@router.action(f"{CHANNEL}/schedules/{{number}}/{{change}}")
async def change_schedule(
    scope: MemberScope, number: Number, change: Literal["pause", "resume", "run", "delete"]
) -> Done:
    return Done(await getattr(commands, change)(scope, number))


@admin_tab(router, "ambient")
async def show_ambient(
    viewer: SignedIn, scope: AdminScope, limit: Annotated[int, Query(ge=1, le=MAX_DECISIONS)] = 30
) -> Ambient:
    """Its settings, and its latest decisions, those of a dry run included."""
    await viewer.open(scope)
    version = policy_version(scope)
    return Ambient(version, await ambient.status(scope), await ambient.decisions(scope, limit))


@router.action(f"{CHANNEL}/ambient/mode")
async def set_ambient_mode(scope: AdminScope, body: NewMode) -> Done:
    scope.seen = body.seen
    return Done(f"Ambient mode: {(await ambient.set_mode(scope, body.mode)).policy.mode}.")


@router.action(f"{CHANNEL}/ambient")
async def tune_ambient(scope: OperatorScope, body: Tuning) -> Done:
    """What is left out stays as it is, and null inherits."""
    scope.seen = body.seen
    await ambient.tune(scope, body.given)
    return Done("Saved.")
