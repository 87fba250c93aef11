"""The caps in force, the accounts that they watch, and the words for them."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from tagmate.config.amounts import dollars
from tagmate.config.budget import ALERT, Budget
from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import LimitReached
from tagmate.store.channels import paid_by
from tagmate.store.database import Tx
from tagmate.store.runs import Run

DOLLAR = 10**9  # Money is counted in whole billionths, so that sums are exact.


class Pot(NamedTuple):
    """A kind of account. It counts both tokens and money."""

    period: str  # "request", "day" or "month".
    installation: bool = False
    personal: bool = False


# Every pot is always counted, so that a cap set in mid-month knows what came before it.
_POTS = [Pot("request")] + [
    Pot(period, installation, personal)
    for installation in (False, True)
    for personal in (True, False)
    for period in ("day", "month")
]


@dataclass(frozen=True, slots=True)
class Payer:
    channel_id: int
    requester_id: str = "tagmate"
    person: str = ""  # As "platform:id". Empty for the teammate's own work.
    run_id: int | None = None
    root_id: int | None = None
    paid_by: int | None = None  # A private thread spends from its parent's accounts.

    @classmethod
    def of(cls, run: Run) -> "Payer":
        person = _named(run.place.channel, run.requester)
        return cls(run.channel_id, run.requester.id, person, run.id, run.root_id, run.paid_by)

    @classmethod
    def at(cls, tx: Tx, channel_id: int) -> "Payer":
        return cls(channel_id, paid_by=paid_by(tx, channel_id))

    def for_person(self, channel: Channel, person: Person) -> "Payer":
        return replace(self, requester_id=person.id, person=_named(channel, person))

    def accounts(self, at: float) -> dict[Pot, str]:
        """Always in the same order, so that two transactions can't deadlock on them."""
        day = time.strftime("%Y-%m-%d", time.gmtime(at))
        names = {}
        for pot in _POTS:
            when = day if pot.period == "day" else day[:7]
            where = "all" if pot.installation else f"channel:{self.paid_by or self.channel_id}"
            if pot.period == "request":
                names[pot] = self.root_id and f"run:{self.root_id}"
            elif pot.personal:
                names[pot] = self.person and f"{when}:{where}:{self.person}"
            else:
                names[pot] = (pot.installation or self.channel_id) and f"{when}:{where}"
        return {pot: name for pot, name in names.items() if name}


@dataclass(frozen=True, slots=True)
class Cap:
    key: str  # As in BUDGET.md.
    installation: bool  # Whose BUDGET.md it is in.
    pot: Pot
    money: bool
    limit: int
    alert: float  # The share of it at which to warn.

    @property
    def name(self) -> str:
        return f"installation:{self.key}" if self.installation else self.key

    @property
    def who(self) -> str:
        if self.pot.period == "request":
            return "This request"
        if self.pot.personal:
            return "The person asking"
        return "This installation" if self.installation else "This channel"

    @property
    def span(self) -> str:
        if self.pot.period == "request":
            return "for one request"
        where = " in all channels" if self.installation else " in this channel"
        return f"a {self.pot.period}{where * self.pot.personal}"

    @property
    def setting(self) -> str:
        if not self.installation:
            return f"`{self.key}` in the channel's BUDGET.md"
        variable = " (or `TAGMATE_TOKENS_PER_DAY`)" * (self.key == "max_tokens_per_day")
        return f"`{self.key}` in the installation's BUDGET.md{variable}"

    def figure(self, amount: int) -> str:
        return dollars(amount / DOLLAR) if self.money else f"{amount:,}"

    def amount(self, amount: int) -> str:
        return self.figure(amount) + " tokens" * (not self.money)

    def resets_at(self, now: float) -> float | None:
        today = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self.pot.period == "day":
            return (today + timedelta(1)).timestamp()
        if self.pot.period == "month":
            return (today.replace(day=28) + timedelta(4)).replace(day=1).timestamp()
        return None

    def resets(self, now: float) -> str:
        if (at := self.resets_at(now)) is None:
            return "A new request starts from nothing."
        if self.pot.period == "month":
            return f"It resets on 1 {datetime.fromtimestamp(at, UTC):%B} (UTC)."
        hours, minutes = divmod(-int((now - at) // 60), 60)
        return f"It resets at midnight UTC, in {f'{hours} h ' * bool(hours)}{minutes} min."


@dataclass(frozen=True, slots=True)
class Balance:
    """Where a cap stands, in its own unit."""

    cap: Cap
    account: str
    used: int = 0
    held: int = 0  # By requests in flight.
    granted: int = 0
    warned: int = 0

    @property
    def limit(self) -> int:
        return self.cap.limit + self.granted

    @property
    def left(self) -> int:
        return self.limit - self.used

    def warning(self) -> str:
        cap = self.cap
        return (
            f"{cap.who} has used {cap.figure(self.used)} of its {cap.amount(self.limit)} "
            f"{cap.span}. {cap.resets(time.time())} The operator can raise {cap.setting}."
        ).replace("of its", "of their" if cap.pot.personal else "of its")


class CapReached(LimitReached):
    """A request can't be made within a cap. It needs `least` to start, and would like `wanted`."""

    def __init__(self, balance: Balance, least: int, wanted: int) -> None:
        cap = balance.cap
        super().__init__(
            f"{cap.who} has reached {'their' if cap.pot.personal else 'its'} limit of "
            f"{cap.amount(balance.limit)} {cap.span}: {cap.figure(balance.used)} used, and the "
            f"next step could take {cap.figure(least)} or more. {cap.resets(time.time())} "
            f"The operator can raise {cap.setting}."
        )
        self.balance, self.least, self.wanted = balance, least, wanted


def caps_of(channel: Budget | None, installation: Budget) -> tuple[Cap, ...]:
    """A month's come before a day's, since waiting for midnight would not help with those."""
    return _caps(channel, installation, frozenset(installation.model_fields_set))


@lru_cache(maxsize=256)
def _caps(channel: Budget | None, installation: Budget, written: frozenset[str]) -> tuple[Cap, ...]:
    caps = [_cap(key, channel, False) for key in Budget.model_fields] if channel else []
    caps += [_cap(key, installation, True) for key in Budget.model_fields if key in written]
    order = ("month", "day", "request")
    return tuple(sorted(filter(None, caps), key=lambda cap: order.index(cap.pot.period)))


def _cap(key: str, budget: Budget, installation: bool) -> Cap | None:
    if key == ALERT or (value := getattr(budget, key)) is None:
        return None
    period, money = key.rpartition("_")[2], "_usd_" in key
    pot = Pot(period, installation and period != "request", "_person_" in key)
    limit = round(value * DOLLAR) if money else value
    return Cap(key, installation, pot, money, limit, budget.alert_at_percent / 100)


def _named(channel: Channel, person: Person) -> str:
    return "" if person.role == Role.SELF else f"{channel.platform}:{person.id}"
