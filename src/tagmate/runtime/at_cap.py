"""A request that reaches a cap waits, for a day at most, until there is room for it again."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, insert, select

from tagmate.core.chat import Click, Person, Role
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.platform import Button, Post
from tagmate.delivery.parcels import Address
from tagmate.governance import audit, ledger
from tagmate.governance.caps import DOLLAR, Balance, CapReached, Payer
from tagmate.runtime import endings
from tagmate.runtime.context import Scope
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.runs import Run, change_run, find_runs, move_run
from tagmate.store.schema import cap_waits, runs
from tagmate.store.timers import Timer, set_timer

JOB = "cap"
LONGEST_WAIT = 24 * 3600
_LOOK_EVERY = 15  # For a limit that was raised in its file, or has reset.

_c = cap_waits.c


@dataclass(frozen=True, slots=True)
class Wait:
    run: Run
    cap: str
    words: str
    notice: str
    needed: int
    offer: int
    until: float


def register(registry: Registry) -> None:
    registry.actions["grant"] = _on_click
    registry.job(JOB)(_ring)
    registry.after_run(leave)


def meet(tx: Tx, services: Services, run: Run, reached: CapReached, worked: float) -> None:
    """Work that nobody is watching fails instead, or it would pile up for the next day."""
    balance, cap = reached.balance, reached.balance.cap
    words = f"{cap.amount(balance.limit)} {cap.span}"
    audit.record_for(tx, run, "budget_reached", limit=cap.name, amount=cap.amount(balance.limit))
    kind = services.registry.kinds[run.kind]
    if kind.perform or run.unasked or not endings.shows_work(services, run):
        return endings.fail(tx, services, run, str(reached))
    # With no owner, any process can take it up again.
    waiting = {"owner": None, "result": f"waiting at the limit of {words}", "worked": worked}
    if not move_run(tx, run.id, "waiting", replies=run.replies + 1, **waiting):
        return None
    first = not waits(tx, runs.c.channel_id == run.channel_id, _c.cap == cap.name)
    offer, now = _offer(reached), time.time()
    row = {"run_id": run.id, "cap": cap.name, "words": words, "notice": run.reply_key}
    row |= {"needed": reached.least, "offer": offer, "until": now + LONGEST_WAIT}
    tx.run(insert(cap_waits), row)
    set_timer(tx, Timer(JOB, run.channel_id, "", now + _LOOK_EVERY), replace=False)
    operators = _operators(services, run) if first else {}  # One ping, however many wait.
    text = f"⚠️ {reached} They can also grant more. {' '.join(f'<@{o}>' for o in operators)}"
    grant = Button(f"Grant {cap.amount(offer)}", "grant", run.reply_key, "primary")
    footer = "I go on by myself if there is room within 24 hours."
    buttons = grant, endings.stop_button(run)
    post = Post(text.strip(), footer=footer, buttons=buttons, state="waiting")
    return services.outbox.put(tx, endings.reply_address(run), post, operators)


def leave(tx: Tx, services: Services, run: Run, outcome: str = "") -> None:
    """The run goes on or has ended, so its notice loses its buttons."""
    gone = (
        delete(cap_waits).where(_c.run_id == run.id).returning(cap_waits) if run.replies else None
    )
    if gone is not None and (row := tx.one(gone)):
        if run.state in ("waiting", "queued"):
            change_run(tx, run.id, result=None)
        post = Post(f"I reached the limit of {row.words}. {outcome}".strip())
        services.outbox.put(tx, Address(row.notice, run.channel_id, run.place, run.id), post)


def waits(tx: Tx, *where: ColumnElement[bool]) -> list[Wait]:
    """Oldest first."""
    rows = {row.run_id: row for row in tx.all(select(cap_waits).join(runs).where(*where))}
    found = find_runs(tx, runs.c.id.in_(rows), runs.c.state == "waiting") if rows else []
    return [Wait(run, *(getattr(rows[run.id], n) for n in Wait.__slots__[1:])) for run in found]


def balance_of(tx: Tx, services: Services, wait: Wait) -> Balance | None:
    """Where the cap that it waits at stands now. None if that cap is gone."""
    caps = services.meter.caps(services.files.of(wait.run.place.channel).budget)
    found = ledger.balances(tx, Payer.of(wait.run), [c for c in caps if c.name == wait.cap])
    return next(iter(found), None)


def grant(
    tx: Tx, scope: Scope, by: Person, balance: Balance, amount: int, run_id: int | None
) -> Balance:
    """Allow more under one cap, and let what waits go on. `by` must be known to be the operator."""
    cap, services = balance.cap, scope.services
    granted = ledger.extend(tx, balance, amount)
    detail = {"limit": cap.name, "amount": cap.amount(amount), "account": balance.account}
    audit.record(tx, "budget_grant", by.id, scope.channel_id or None, run_id, **detail)
    if services.serving:
        said = f"<@{by.id}|{by.name}> granted {cap.amount(amount)} more."
        _review(tx, services, waits(tx, runs.c.channel_id == scope.channel_id), said)
    look_again(tx)
    return granted


def look_again(tx: Tx) -> None:
    """There may be room now. A timer reaches whichever process serves each channel."""
    for channel_id in {wait.run.channel_id for wait in waits(tx)}:
        set_timer(tx, Timer(JOB, channel_id, "", time.time()))


async def _on_click(scope: Scope, click: Click) -> None:
    scope.require(Role.OPERATOR, "grant more")
    by = scope.person

    def grant_offer(tx: Tx) -> None:
        found = waits(tx, runs.c.channel_id == scope.channel_id, _c.notice == click.value)
        if not found:
            raise TagmateError("That request is no longer waiting at a limit.")
        [wait] = found
        balance = balance_of(tx, scope.services, wait)
        if balance and balance.left < wait.needed:  # Else another's grant has just made room.
            grant(tx, scope, by, balance, wait.offer, wait.run.id)
        # Whatever others have taken since, this button is now used.
        for still in waits(tx, _c.run_id == wait.run.id):
            _go_on(tx, scope.services, still.run, "")

    await scope.db.write(grant_offer)


def _ring(tx: Tx, services: Services, timer: Timer) -> None:
    if _review(tx, services, waits(tx, runs.c.channel_id == timer.channel_id)):
        set_timer(tx, Timer(JOB, timer.channel_id, "", time.time() + _LOOK_EVERY))


def _review(tx: Tx, services: Services, waiting: Sequence[Wait], outcome: str = "") -> int:
    """Let go of as many as there is room for, in their order. Returns how many still wait."""
    promised: Counter[tuple[str, str]] = Counter()
    left = 0
    for wait in waiting:
        try:
            balance = balance_of(tx, services, wait)
            pot = wait.cap, balance.account if balance else ""
            fits = not balance or balance.left - promised[pot] >= wait.needed
            promised[pot] += wait.needed * fits
        except ConfigError:  # Someone may be in the middle of raising the limit.
            fits = False
        if fits:
            _go_on(tx, services, wait.run, outcome or "Now there is room again.")
        elif time.time() >= wait.until:
            why = f"I waited a day at the limit of {wait.words}, and gave up."
            endings.fail(tx, services, wait.run, why)
        else:
            left += 1
    return left


def _go_on(tx: Tx, services: Services, run: Run, outcome: str) -> None:
    leave(tx, services, run, outcome)
    endings.resume(tx, services, run)


def _offer(reached: CapReached) -> int:
    """A quarter more, or enough for a few steps, as a round figure."""
    cap = reached.balance.cap
    least = max(cap.limit // 4, 3 * reached.wanted - reached.balance.left)
    step = max(10 ** (len(str(least)) - 2), DOLLAR // 100 if cap.money else 1000)
    return int(math.ceil(least / step) * step)


def _operators(services: Services, run: Run) -> dict[str, str]:
    """Those known to be on this platform: a bare id may be of any, unless there is only one."""
    if run.place.channel.kind == "dm" or (platform := run.place.channel.platform) == "local":
        return {}
    alone = len(services.registry.platforms.keys() - {"local"}) == 1
    names = (name.rpartition(":") for name in sorted(services.settings.tagmate_admins))
    return {id_: "" for on, _, id_ in names if on.lower() == platform or (alone and not on)}
