"""Looking at limits, changing them and granting more. Each change authorises, writes and audits."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select, true

from tagmate.commands.changes import authorise
from tagmate.config.amounts import parse_amount
from tagmate.config.budget import (
    ALERT,
    Budget,
    Value,
    key_named,
    parse_budget,
    parse_limit,
    with_limit,
)
from tagmate.config.channels import DEFAULT
from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.governance import audit, ledger
from tagmate.governance.caps import DOLLAR, Balance, Cap, Payer, Pot
from tagmate.runtime import at_cap
from tagmate.runtime.at_cap import Wait
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.services import Services
from tagmate.store import schema
from tagmate.store.database import Tx
from tagmate.store.schema import runs

# Whose BUDGET.md: this channel's, the one that all channels inherit, or the installation's.
Level = Literal["channel", "default", "installation"]

_MOST_GRANTED = 10**15  # Tokens, or a million dollars.


@dataclass(frozen=True, slots=True)
class Standing:
    today: tuple[int, int]  # Tokens and money of the channel, or else the installation.
    month: tuple[int, int]
    balances: list[Balance]  # Of the channel, the installation and the person who is looking.
    per_request: list[Cap]
    waiting: list[Wait]


def outside_channels(services: Services, person: Person) -> Scope:
    """For the installation's limits and the default's, which belong to no channel."""
    return Scope(services, 0, Channel("local", "", ""), person)


async def standing(scope: Scope) -> Standing:
    nowhere = not scope.channel_id
    caps = scope.services.meter.caps(None if nowhere else scope.config.budget)
    person = scope.person

    def read(tx: Tx) -> Standing:
        payer = Payer.at(tx, scope.channel_id).for_person(scope.channel, person)
        return Standing(
            ledger.spent(tx, payer, Pot("day", nowhere)),
            ledger.spent(tx, payer, Pot("month", nowhere)),
            ledger.balances(tx, payer, caps),
            [cap for cap in caps if cap.pot.period == "request"],
            at_cap.waits(tx, true() if nowhere else runs.c.channel_id == scope.channel_id),
        )

    return await scope.db.read(read)


async def set_limit(
    scope: Scope, name: str, written: str, level: Level = "channel"
) -> tuple[str, Value]:
    """A channel admin may lower the channel's limits. All else is for the operator."""
    await authorise(scope, Role.ADMIN, "change a limit")
    key, value = _parsed(name, written)
    await _change(scope, level, {key: value})
    return key, value


async def set_limits(
    scope: Scope, written: Mapping[str, str | None], level: Level = "channel"
) -> int:
    """All or none. None resets a limit. Returns how many were not so already."""
    await authorise(scope, Role.ADMIN, "change a limit")
    own = own_limits(scope, level).model_dump(exclude_unset=True)
    parsed = (_parsed(key, text) for key, text in written.items() if text is not None)
    values = {key: value for key, value in parsed if (key, value) not in own.items()}
    reset = [key for key, text in written.items() if text is None and key in own]
    if values or reset:
        await _change(scope, level, values, reset)
    return len(values) + len(reset)


def own_limits(scope: Scope, level: Level) -> Budget:
    """Its `model_fields_set` are those that the file sets."""
    return parse_budget(scope.services.files.text(_folder(scope, level), "BUDGET.md"), "BUDGET.md")


async def reset_limit(scope: Scope, name: str, level: Level = "channel") -> str:
    """Go back to the inherited limit, which may be higher."""
    await authorise(scope, Role.OPERATOR, "reset a limit")
    key = _key(name)
    await _change(scope, level, {}, [key])
    return key


async def grant(
    scope: Scope,
    written: str = "",
    *,
    limit: str = "",
    installation: bool = False,
    run_id: int | None = None,
    thread: str | None = None,
) -> Balance:
    """Allow more until the day, month or request is over. Returns the cap as it then stands.

    It goes to `limit`, or to the cap that requests wait at (this run, or this thread's if it has
    any), or else to the channel's tightest. With no amount, it is what the button offers.
    """
    await authorise(scope, Role.OPERATOR, "grant more")
    services, by = scope.services, scope.person
    money, amount = _amount(written) if written else (None, 0)
    key = limit and _key(f"{limit} {'usd' if money else 'tokens' * (money is False)}")
    caps = services.meter.caps(scope.config.budget)
    asking = scope.run.id if isinstance(scope, Context) else None

    def write(tx: Tx) -> Balance:
        waiting = at_cap.waits(tx, runs.c.channel_id == scope.channel_id)
        if run_id and not (waiting := [wait for wait in waiting if wait.run.id == run_id]):
            raise TagmateError(f"Run {run_id} is not waiting at a limit in this channel.")
        waiting = [wait for wait in waiting if wait.run.place.thread == thread] or waiting
        offers = {b: w.offer for w in waiting if (b := at_cap.balance_of(tx, services, w))}
        shared = ledger.balances(tx, Payer.at(tx, scope.channel_id), caps)
        balance = _chosen(list(offers), shared, key, installation, money)
        if scope.confined and balance.cap.installation:
            raise NotAllowed("A token for certain channels can't add to the installation's limits.")
        if not (more := amount or offers.get(balance)):
            raise TagmateError("Say how much, such as 500k tokens or $5.")
        if asking and _has_granted(tx, asking):  # A command is called again after a crash.
            return balance
        return at_cap.grant(tx, scope, by, balance, more, asking)

    return await scope.db.write(write)


def _chosen(
    reached: list[Balance], shared: list[Balance], key: str, installation: bool, money: bool | None
) -> Balance:
    def fitting(balances: list[Balance]) -> list[Balance]:
        return [
            b
            for b in balances
            if money in (None, b.cap.money)
            and (b.cap.installation or not installation)
            and (not key or (b.cap.key, b.cap.installation) == (key, installation))
        ]

    if len(found := fitting(reached)) > 1:
        raise TagmateError(
            "Requests here wait at several limits. Grant in a request's thread, or name its run."
        )
    if found:
        return found[0]
    if reached and not (key or installation):
        cap = reached[0].cap
        raise TagmateError(
            f"What waits here has reached a limit of {cap.amount(cap.limit)} {cap.span}. "
            f"Give the amount in {'dollars, such as $5' if cap.money else 'tokens, such as 500k'}."
        )
    own = [b for b in fitting(shared) if b.cap.installation == installation]
    if not own:
        raise TagmateError(
            "There is no such limit to add to. A person's or a request's can be granted only "
            "while a request waits at it."
        )
    return min(own, key=lambda balance: balance.left)


def _amount(written: str) -> tuple[bool, int]:
    """Whether it is money, and how much. A bare number is tokens: $500,000 must be meant."""
    try:
        number, unit = parse_amount(written)
    except ValueError as error:
        raise TagmateError(f"{error}.") from None
    amount = int(number * DOLLAR if unit == "usd" else number)
    if unit == "percent" or not 0 < amount <= _MOST_GRANTED:
        raise TagmateError("Grant tokens, such as 500k, or dollars, such as $5, up to $1,000,000.")
    return unit == "usd", amount


def _has_granted(tx: Tx, run_id: int) -> bool:
    c = schema.audit.c
    return bool(tx.one(select(c.id).where(c.run_id == run_id, c.action == "budget_grant")))


def _key(name: str) -> str:
    try:
        return key_named(name)
    except ValueError as error:
        raise TagmateError(f"{error}.") from None


def _lowers(old: Value, new: Value) -> bool:
    return new is not None and new <= (math.inf if old is None else old)


def _parsed(name: str, written: str) -> tuple[str, Value]:
    try:
        return parse_limit(name, written)
    except ValueError as error:
        raise TagmateError(f"{error}.") from None


def _folder(scope: Scope, level: Level) -> str | None:
    return {"channel": scope.channel.policy_folder, "default": DEFAULT}.get(level)


async def _change(
    scope: Scope, level: Level, values: Mapping[str, Value], reset: Sequence[str] = ()
) -> None:
    scope.reload()
    now = scope.config.budget
    if level != "channel":
        await authorise(scope, Role.OPERATOR, "change limits beyond this channel")
    elif reset:
        await authorise(scope, Role.OPERATOR, "reset a limit")
    elif not all(k == ALERT or _lowers(getattr(now, k), value) for k, value in values.items()):
        await authorise(scope, Role.OPERATOR, "raise a limit")
    folder, changed = _folder(scope, level), {**values, **dict.fromkeys(reset)}
    actor, where = scope.person.id, scope.channel_id if level == "channel" else None

    def change(text: str, label: str) -> str:
        for key, value in changed.items():
            text = with_limit(text, label, key, value, inherit=key in reset)
        return text

    def record(tx: Tx) -> None:
        for key, value in changed.items():
            what = {"change": "reset a limit" if key in reset else "change a limit", "level": level}
            audit.record(tx, "settings", actor, where, None, **what, **{key: value})
        at_cap.look_again(tx)

    await asyncio.to_thread(scope.services.files.edit_budget, folder, change, scope.take_seen())
    scope.reload()
    await scope.db.write(record)
