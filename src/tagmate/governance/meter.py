"""The one meter: every model request reserves its worst case first, and settles after."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, insert, select, update

from tagmate.config.policy import Budget
from tagmate.core import tokens
from tagmate.core.errors import LimitReached, ModelError
from tagmate.core.model import Model, Prompt, Response, Usage
from tagmate.store.database import Database, Tx, upsert
from tagmate.store.runs import Run
from tagmate.store.schema import runs, spend, usage

Allowance = Callable[[Tx], int]  # Tokens left under a further cap, less those that are held.

_LEAST_OUTPUT = 256  # With less room than this, an answer is not worth starting.
_ACCOUNTS = spend.c.account.in_([bindparam(f"a{n}") for n in range(4)])
_BALANCES = select(spend).where(_ACCOUNTS)
_HOLD = upsert(spend).on_conflict_do_update(
    index_elements=["account"], set_={"held": spend.c.held + upsert(spend).excluded.held}
)
_CHARGE = (
    update(spend)
    .where(_ACCOUNTS)
    .values(used=spend.c.used + bindparam("tokens"), held=spend.c.held - bindparam("released"))
    .returning(spend.c.account, spend.c.used)
)
_OPEN = insert(usage).returning(usage.c.id)
_CLOSE = update(usage).where(usage.c.id == bindparam("request"), usage.c.held.is_not(None))

_BUDGET = "The operator can raise it with `{}` in the channel's BUDGET.md."
_CAPS = (
    ("This request", "for one request", _BUDGET.format("max_tokens_per_request")),
    ("This channel", "a day", "It resets at midnight UTC. " + _BUDGET.format("max_tokens_per_day")),
    (
        "This channel",
        "a month",
        "It resets on the 1st (UTC). " + _BUDGET.format("max_tokens_per_month"),
    ),
    (
        "This installation",
        "a day",
        "It resets at midnight UTC. The operator can raise it with `TAGMATE_TOKENS_PER_DAY`.",
    ),
)


@dataclass(frozen=True, slots=True)
class _Hold:
    request: int
    accounts: dict[str, str]
    tokens: int
    output: int


def accounts(channel_id: int, root_id: int, at: float) -> dict[str, str]:
    """What a request counts against, in the order of _CAPS."""
    day = time.strftime("%Y-%m-%d", time.gmtime(at))
    channel = f"channel:{channel_id}"
    names = f"run:{root_id}", f"{channel}:{day}", f"{channel}:{day[:7]}", f"all:{day}"
    return {f"a{n}": name for n, name in enumerate(names)}


class Meter:
    def __init__(
        self, db: Database, tokens_per_day: int, alert: Callable[[Tx, Run, str], None]
    ) -> None:
        self._db, self._tokens_per_day, self._alert = db, tokens_per_day, alert

    async def request(
        self,
        run: Run,
        budget: Budget,
        model: Model,
        prompt: Prompt,
        *,
        purpose: str,
        on_text: Callable[[str], None],
        keep: Callable[[Tx, Response], None] | None = None,
        allowance: Allowance | None = None,
    ) -> Response:
        """Make one request within the caps. `keep` shares the transaction that settles it."""
        hold = await self._hold(run, budget, allowance, model.name, prompt, purpose)
        written = 0

        def count(text: str) -> None:
            nonlocal written
            written += len(text) or 4
            on_text(text)

        def estimate(extra: int = 0) -> Usage:
            return Usage(tokens.likely_input(prompt), min((written + extra) // 3, hold.output))

        try:
            response = await model.request(replace(prompt, max_output=hold.output), count)
        except BaseException as error:
            # Providers report nothing for a broken or cancelled stream, but may bill for it.
            free = isinstance(error, ModelError) and not error.billed and not written
            self._db.write(self._settle, run, budget, hold, Usage() if free else estimate(), True)
            raise
        unreported = not response.usage.input
        used = estimate(len(str(response.calls))) if unreported else response.usage

        def settle(tx: Tx) -> None:
            self._settle(tx, run, budget, hold, used, unreported)
            if keep:
                keep(tx, response)

        await self._db.write(settle)
        return response

    async def embed(
        self,
        channel_id: int,
        budget: Budget,
        model: str,
        texts: Sequence[str],
        request: Callable[[], Awaitable[tuple[Any, int]]],
    ) -> Any:
        """Request embeddings. With no run to recover it by, the worst case is paid first."""
        most = sum(len(text.encode()) + 2 for text in texts)
        paid, names = await self._db.write(self._prepay, channel_id, budget, model, most)

        def settle(tx: Tx, used: int, estimated: bool) -> None:
            tx.run(update(usage).where(usage.c.id == paid).values(input=used, estimated=estimated))
            tx.all(_CHARGE, names | {"tokens": used - most, "released": 0})

        used, billed = sum(map(tokens.likely, texts)), 0
        try:
            vectors, billed = await request()
        except ModelError as error:
            used *= error.billed
            raise
        finally:
            self._db.write(settle, billed or used, not billed)
        return vectors

    def _prepay(
        self, tx: Tx, channel_id: int, budget: Budget, model: str, most: int
    ) -> tuple[int, dict[str, str]]:
        """It stops short of each warning level, so that indexing never takes a reply's tokens."""
        now = time.time()
        names = accounts(channel_id, 0, now) | {"a0": ""}
        taken = {row.account: row.used + row.held for row in tx.all(_BALANCES, names)}
        caps = list(zip(names.values(), self._limits(budget), _CAPS, strict=True))[1:]
        for name, limit, (who, period, fix) in caps:
            share = budget.alert_at_percent / 100
            if limit is not None and taken.get(name, 0) + most >= limit * share:
                raise LimitReached(
                    f"{who} is too near its limit of {limit:,} tokens {period} to embed. {fix}"
                )
        tx.run(_HOLD, [{"account": name, "used": 0, "held": 0} for name, *_ in caps])
        tx.all(_CHARGE, names | {"tokens": most, "released": 0})
        what = {"purpose": "embedding", "model": model, "input": most, "at": now}
        return tx.one(_OPEN, what | {"channel_id": channel_id, "requester_id": ""}).id, names

    async def _hold(
        self,
        run: Run,
        budget: Budget,
        allowance: Allowance | None,
        model: str,
        prompt: Prompt,
        purpose: str,
    ) -> _Hold:
        sizes = tokens.most_input(prompt), tokens.likely_input(prompt), prompt.max_output
        while True:
            asked = self._db.write(self._reserve, run, budget, allowance, model, purpose, *sizes)
            try:
                hold = await asyncio.shield(asked)
            except asyncio.CancelledError:
                if hold := await asked:
                    self._db.write(self._settle, run, budget, hold, Usage(), True)
                raise
            if hold:
                return hold
            await asyncio.sleep(0.25)  # Requests in flight hold the room; most use less of it.

    def _limits(self, budget: Budget) -> tuple[int | None, ...]:
        channel = budget.max_tokens_per_day, budget.max_tokens_per_month
        return budget.max_tokens_per_request, *channel, self._tokens_per_day

    def _reserve(
        self,
        tx: Tx,
        run: Run,
        budget: Budget,
        allowance: Allowance | None,
        model: str,
        purpose: str,
        most: int,
        likely: int,
        output: int,
    ) -> _Hold | None:
        """Hold the worst case, with a smaller output limit near a cap. None: not just now."""
        now = time.time()
        names = accounts(run.channel_id, run.root_id, now)
        balances = {row.account: (row.used, row.held) for row in tx.all(_BALANCES, names)}
        least = min(output, _LEAST_OUTPUT)
        if allowance and (output := min(output, allowance(tx) - most)) < least:
            raise LimitReached("This kind of work has used its share of today's tokens.")
        free = output
        for name, limit, (who, period, fix) in zip(
            names.values(), self._limits(budget), _CAPS, strict=True
        ):
            if limit is None:
                continue
            used, held = balances.get(name, (0, 0))
            if limit - used - most < least:
                raise LimitReached(
                    f"{who} has reached its limit of {limit:,} tokens {period}: {used:,} are "
                    f"used, and the next step could take {most + least:,} or more. {fix}"
                )
            output, free = min(output, limit - used - most), min(free, limit - used - held - most)
        if free < output:
            return None
        tx.run(_HOLD, [{"account": n, "used": 0, "held": most + output} for n in names.values()])
        who_pays = {
            "channel_id": run.channel_id,
            "run_id": run.id,
            "requester_id": run.requester.id,
        }
        what = {"purpose": purpose, "model": model, "held": most + output, "input": likely}
        return _Hold(tx.one(_OPEN, who_pays | what | {"at": now}).id, names, most + output, output)

    def _settle(
        self, tx: Tx, run: Run, budget: Budget, hold: _Hold, used: Usage, estimated: bool
    ) -> None:
        values = {name: getattr(used, name) for name in Usage.__slots__}
        if not tx.run(
            _CLOSE, values | {"request": hold.request, "held": None, "estimated": estimated}
        ):
            return
        total = used.input + used.output
        rows = tx.all(_CHARGE, hold.accounts | {"tokens": total, "released": hold.tokens})
        now_used = {row.account: row.used for row in rows}
        caps = zip(hold.accounts.values(), self._limits(budget), _CAPS, strict=True)
        for name, limit, (who, period, fix) in list(caps)[1:]:
            level = (limit or 0) * budget.alert_at_percent / 100
            if now_used[name] - total < level <= now_used[name]:
                share = f"{now_used[name]:,} of its {limit:,} tokens {period}"
                self._alert(tx, run, f"{who} has used {share}. {fix}")


def settle_abandoned(tx: Tx, of_runs: ColumnElement[bool]) -> None:
    """Charge the requests that a dead process left in flight, at their estimated input."""
    root = func.coalesce(runs.c.parent_id, runs.c.id).label("root_id")
    held = select(usage, root).join(runs).where(usage.c.held.is_not(None), of_runs)
    for row in tx.all(held):
        tx.run(_CLOSE, {"request": row.id, "held": None})
        names = accounts(row.channel_id, row.root_id, row.at)
        tx.all(_CHARGE, names | {"tokens": row.input, "released": row.held})
