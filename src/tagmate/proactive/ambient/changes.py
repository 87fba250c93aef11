"""All that a person can ask of ambient mode. Each function authorises; a change is audited."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tagmate.config.editing import setting, spelt
from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.proactive.ambient import limits, looking, record
from tagmate.proactive.ambient.policy import Mode, Policy, policy_of
from tagmate.proactive.ambient.tables import KINDS
from tagmate.runtime import endings, wording
from tagmate.runtime.context import Scope
from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED, find_runs
from tagmate.store.schema import runs

MAX_DECISIONS = 1000


@dataclass(frozen=True, slots=True)
class Status:
    policy: Policy
    pace: limits.Pace
    spent: int
    share: int


@dataclass(frozen=True, slots=True)
class Decision:
    at: float
    stage: str  # ambient, heartbeat or activity.
    matter: str
    action: str  # dropped or held by code; quiet, react, reply, task or nudge by the model.
    reason: str  # Empty once a message that the model had read is edited or deleted.
    text: str
    dry: bool
    disliked: bool
    # The message that it is about, if it is about one.
    key: str | None
    thread: str | None
    author_name: str | None
    said: str | None


async def set_mode(scope: Scope, mode: Mode) -> Status:
    """Unless a zone is set, working hours become those of whoever switches it on."""
    doing = "switch ambient mode"
    scope.require(Role.ADMIN, doing)
    if scope.channel.kind == "dm":
        raise TagmateError("Ambient mode is for channels. Here I answer every message anyway.")
    tables = (layer.sections.get("ambient") for layer in (scope.config.own, scope.config.inherited))
    zoned = any(table and "timezone" in table.model_fields_set for table in tables)
    theirs = scope.person.timezone and not (zoned or scope.config.zone)

    def change(document: Any) -> None:
        table = document.setdefault(spelt(document, "ambient"), {})
        table[spelt(table, "mode")] = mode
        if mode != "off" and theirs:
            table["timezone"] = str(wording.zone(scope.person))

    await scope.change_policy(doing, change, mode=mode)
    if mode != "on":
        await scope.db.write(_fall_silent, scope, mode)
    return await status(scope)


async def tune(scope: Scope, values: Mapping[str, object]) -> None:
    """Keys of `[ambient]` other than its mode. None goes back to the inherited value."""
    doing = "tune ambient mode"
    scope.require(Role.OPERATOR, doing)
    await scope.change_policy(doing, setting("ambient", values), **values)


def _fall_silent(tx: Tx, scope: Scope, mode: Mode) -> None:
    here = runs.c.channel_id == scope.channel_id
    endings.stop(tx, scope.services, find_runs(tx, here, UNFINISHED, runs.c.kind.in_(KINDS)), None)
    if mode == "off":
        looking.unwatch_all(tx, scope.channel_id)


async def status(scope: Scope) -> Status:
    scope.require(Role.MEMBER, "see ambient mode")
    policy = policy_of(scope.config, scope.channel)

    def read(tx: Tx) -> Status:
        pace = limits.pace(tx, policy, record.spoken(tx, scope.channel_id, policy.dry))
        spent = limits.spent_today(tx, scope.channel_id)
        return Status(policy, pace, spent, limits.share(scope.config, policy))

    return await scope.db.read(read)


async def decisions(scope: Scope, limit: int, thread: str | None = None) -> list[Decision]:
    """Newest first."""
    scope.require(Role.MEMBER, "see ambient mode's decisions")
    if not 0 < limit <= MAX_DECISIONS:
        raise TagmateError(f"Ask for 1 to {MAX_DECISIONS:,} decisions.")
    rows = await scope.db.read(record.latest, scope.channel_id, limit, thread)
    return [Decision(*(getattr(row, name) for name in Decision.__slots__)) for row in rows]
