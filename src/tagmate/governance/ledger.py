"""The meter's transactions. All that it knows is in rows, so processes can share the caps."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import orjson
from sqlalchemy import (
    BigInteger,
    Executable,
    Text,
    bindparam,
    func,
    insert,
    select,
    true,
    union_all,
    update,
)

from tagmate.core.errors import LimitReached
from tagmate.core.model import Rates, Usage
from tagmate.governance.caps import DOLLAR, Balance, Cap, CapReached, Payer, Pot
from tagmate.store.database import Row, Tx, dumps, upsert
from tagmate.store.schema import runs, spend, usage, usage_days

Allowance = Callable[[Tx], int]  # Tokens left under a further cap, less those that are held.

_LEAST_OUTPUT = 256  # With less room than this, an answer is not worth starting.
_MOST_COST = 10**6  # Dollars. No report of one request may overflow an account.
_MOVES = "used", "cost_used", "held", "cost_held", "granted", "cost_granted"
_COUNTS = "input", "output", "cache_read", "cache_write"
_OPEN = insert(usage).returning(usage.c.id)
_HELD = usage.c.held.is_not(None)
_HELD_IN = (
    select(usage).join(runs).where(_HELD, runs.c.conversation_id == bindparam("conversation"))
)
_CLOSE = update(usage).where(usage.c.id == bindparam("request"), _HELD)
_DAY = upsert(usage_days)
_BOOK = _DAY.on_conflict_do_update(
    index_elements=list(usage_days.primary_key),
    set_={"run_id": func.coalesce(_DAY.excluded.run_id, usage_days.c.run_id)}
    | {
        name: usage_days.c[name] + _DAY.excluded[name]
        for name in (*_COUNTS, "cost", "requests", "unpriced", "estimated")
    },
)


@dataclass(frozen=True, slots=True)
class Ask:
    """A model request that is about to be made."""

    payer: Payer
    caps: Sequence[Cap]
    model: str
    purpose: str
    rates: Rates | None  # For its largest input.
    most_input: int
    likely_input: int
    output: int
    owner: str  # The process that makes it.
    modest: bool = False  # It stops at the alert levels, to leave the rest for replies.

    def worst(self, money: bool, output: int) -> int:
        """The most that it can take, whatever the provider's cache does."""
        if not money:
            return self.most_input + output
        if not (rates := self.rates):
            return 0
        dearest = max(rates.input, rates.cache_read, rates.cache_write)
        return self.most_input * _each(dearest) + output * _each(rates.output)

    def affords(self, money: bool, room: int) -> int:
        """The most output that fits in `room`. It is negative if the input alone does not."""
        left = room - self.worst(money, 0)
        each = self.worst(money, 1) - self.worst(money, 0)
        return -1 if left < 0 else min(self.output, left // each) if each else self.output


@dataclass(frozen=True, slots=True)
class Hold:
    request: int
    payer: Payer
    at: float
    model: str
    purpose: str
    tokens: int
    cost: int
    output: int = 0
    tight: Balance | None = None  # The cap that lowered its output limit.


def reserve(tx: Tx, ask: Ask, allowance: Allowance | None = None) -> Hold | None:
    """Hold the worst case, with a smaller output limit near a cap. None: not just now.

    It writes before it reads, so that a database with row locks has others wait from here on.
    """
    now, payer = time.time(), ask.payer
    accounts = payer.accounts(now)
    tokens, cost = ask.worst(False, ask.output), ask.worst(True, ask.output)
    rows = _move(tx, accounts.values(), held=tokens, cost_held=cost)
    output = free = ask.output
    least, tight = min(output, _LEAST_OUTPUT), None
    if allowance and (output := min(output, allowance(tx) - ask.most_input)) < least:
        raise LimitReached("This kind of work has used its share of today's tokens.")
    for balance in _balances(ask.caps, accounts, rows):
        money = balance.cap.money
        if not (own := cost if money else tokens):
            continue  # A free model takes nothing from a cap in money, even a spent one.
        if ask.modest and balance.used + balance.held > balance.limit * balance.cap.alert:
            raise LimitReached(f"Background work is paused near a limit. {balance.warning()}")
        if (fits := ask.affords(money, balance.left)) < least:
            raise CapReached(balance, ask.worst(money, least), own)
        if fits < output:
            output, tight = fits, balance
        free = min(free, ask.affords(money, balance.left - balance.held + own))
    granted = (ask.worst(False, output), ask.worst(True, output)) if free >= output else (0, 0)
    if granted != (tokens, cost):
        _move(tx, accounts.values(), held=granted[0] - tokens, cost_held=granted[1] - cost)
    if free < output:
        return None
    claim = {"owner": ask.owner, "payer": payer, "cost": granted[1]}
    values = {name: getattr(payer, name) for name in ("channel_id", "run_id", "requester_id")}
    values |= {"purpose": ask.purpose, "model": ask.model, "at": now, "claim": dumps(claim)}
    estimate = Usage(ask.likely_input)
    values |= {"held": granted[0], "input": estimate.input}
    values["cost"] = ask.rates.cost(estimate) if ask.rates else None
    return Hold(
        tx.one(_OPEN, values).id, payer, now, ask.model, ask.purpose, *granted, output, tight
    )


def settle(
    tx: Tx,
    hold: Hold,
    used: Usage,
    caps: Sequence[Cap] = (),
    *,
    at_most: tuple[int, int] | None = None,
    thinking: str | None = None,
) -> list[Balance]:
    """Charge a request, once. Returns the caps that are due a warning.

    Where `used` is only an estimate, the caps are charged `at_most`, in tokens and money: a
    ceiling can't rest on a guess.
    """
    counts = {name: getattr(used, name) for name in _COUNTS}
    estimated = at_most is not None
    closed = {"request": hold.request, "held": None, "claim": None, "thinking": thinking}
    if not tx.run(_CLOSE, counts | closed | {"cost": used.cost, "estimated": estimated}):
        return []
    cost = round(min(used.cost or 0, _MOST_COST) * DOLLAR)
    payer, accounts = hold.payer, hold.payer.accounts(hold.at)
    charged = at_most or (used.input + used.output, cost)
    release = {"held": -hold.tokens, "cost_held": -hold.cost}
    rows = _move(tx, accounts.values(), used=charged[0], cost_used=charged[1], **release)
    if used.input:
        day = time.strftime("%Y-%m-%d", time.gmtime(hold.at))
        who = {name: getattr(payer, name) for name in ("channel_id", "run_id", "requester_id")}
        what = {"day": day, "model": hold.model, "purpose": hold.purpose, "cost": cost}
        tally = {"requests": 1, "unpriced": int(used.cost is None), "estimated": int(estimated)}
        tx.run(_BOOK, who | what | counts | tally)
    return [balance for balance in _balances(caps, accounts, rows) if _take_warning(tx, balance)]


def holders(tx: Tx) -> set[str]:
    """The processes with requests in flight."""
    return {orjson.loads(row.claim)["owner"] for row in tx.all(select(usage.c.claim).where(_HELD))}


def settle_abandoned(tx: Tx, owners: Collection[str], before: float = 0) -> None:
    """Charge what dead processes left in flight, and what has been in flight since `before`."""
    for row in tx.all(select(usage).where(_HELD)):
        if orjson.loads(row.claim)["owner"] in owners or row.at < before:
            _settle_unseen(tx, row)


def settle_conversation(tx: Tx, conversation_id: int, owner: str) -> None:
    """Charge what the last worker left in flight there. A terminal's request may be going well."""
    for row in tx.all(_HELD_IN, {"conversation": conversation_id}):
        if orjson.loads(row.claim)["owner"] == owner:
            _settle_unseen(tx, row)


def _settle_unseen(tx: Tx, row: Row) -> None:
    claim = orjson.loads(row.claim)
    worst = row.held, claim["cost"]
    hold = Hold(row.id, Payer(**claim["payer"]), row.at, row.model, row.purpose, *worst)
    settle(tx, hold, Usage(row.input, cost=row.cost), at_most=worst)


def balances(tx: Tx, payer: Payer, caps: Sequence[Cap]) -> list[Balance]:
    """Where each cap that applies to the payer stands now."""
    return balances_of(tx, {payer: caps})[payer]


def balances_of(tx: Tx, caps: Mapping[Payer, Sequence[Cap]]) -> dict[Payer, list[Balance]]:
    now = time.time()
    accounts = {payer: payer.accounts(now) for payer in caps}
    names = {name for own in accounts.values() for name in own.values()}
    rows = {row.account: row for row in tx.all(select(spend).where(spend.c.account.in_(names)))}
    return {payer: _balances(caps[payer], accounts[payer], rows) for payer in caps}


def spent(tx: Tx, payer: Payer, pot: Pot) -> tuple[int, int]:
    """The tokens and money charged to one account, capped or not."""
    row = tx.one(select(spend).where(spend.c.account == payer.accounts(time.time())[pot]))
    return (row.used, row.cost_used) if row else (0, 0)


def extend(tx: Tx, balance: Balance, amount: int) -> Balance:
    """Allow more, until the account's day, month or request is over."""
    _move(tx, [balance.account], **{"cost_granted" if balance.cap.money else "granted": amount})
    return replace(balance, granted=balance.granted + amount)


def _take_warning(tx: Tx, balance: Balance) -> bool:
    """One for each account and limit. A grant is made knowingly, so it earns no second one."""
    cap = balance.cap
    due = 0 < balance.limit * cap.alert <= balance.used and balance.warned != cap.limit
    if not due or cap.pot.period == "request":
        return False
    warned = {"cost_warned" if cap.money else "warned": cap.limit}
    return bool(tx.run(update(spend).where(spend.c.account == balance.account).values(warned)))


def _balances(
    caps: Sequence[Cap], accounts: Mapping[Pot, str], rows: Mapping[str, Row]
) -> list[Balance]:
    found = []
    for cap in caps:
        if account := accounts.get(cap.pot):
            row = rows.get(account, ())  # A name, four counts of tokens, the same four of money.
            found.append(Balance(cap, account, *(row[5:9] if cap.money else row[1:5])))
    return found


def _move(tx: Tx, accounts: Collection[str], **by: int) -> dict[str, Row]:
    values = dict.fromkeys(_MOVES, 0) | by
    names = {f"a{n}": account for n, account in enumerate(accounts)}
    return {row[0]: row for row in tx.all(_moving(len(names)), {**values, **names})}


@cache
def _moving(count: int) -> Executable:
    """Adds to some accounts, opening any that are new, in one statement."""
    names = union_all(*(select(bindparam(f"a{n}", type_=Text).label("a")) for n in range(count)))
    amounts = (bindparam(name, type_=BigInteger) for name in _MOVES)
    rows = select(names.subquery().c.a, *amounts).where(true())
    new = upsert(spend).from_select(["account", *_MOVES], rows)
    sums = {name: spend.c[name] + new.excluded[name] for name in _MOVES}
    return new.on_conflict_do_update(index_elements=["account"], set_=sums).returning(spend)


def _each(rate: float) -> int:
    """One token's price, rounded up."""
    return math.ceil(round(rate * DOLLAR / 10**6, 6))


def note_thinking(tx: Tx, run_id: int, purpose: str, level: str | None) -> None:
    """A coding agent tells its level only with its answer, which its last request wrote."""
    own = usage.c.run_id == run_id, usage.c.purpose == purpose, usage.c.held.is_(None)
    last = select(func.max(usage.c.id)).where(*own).correlate(None).scalar_subquery()
    tx.run(update(usage).where(usage.c.id == last).values(thinking=level))
