"""The one meter: every model request reserves its worst case first, and settles after."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import structlog

from tagmate.config.budget import Budget
from tagmate.config.installation import InstallationFiles
from tagmate.config.prices import rates_in
from tagmate.core import tokens
from tagmate.core.errors import ConfigError, LimitReached, ModelError
from tagmate.core.model import Model, Prompt, Rates, Response, Usage, level_used
from tagmate.core.observing import NOBODY, Observer
from tagmate.governance import audit, ledger
from tagmate.governance.caps import DOLLAR, Cap, CapReached, Payer, caps_of
from tagmate.governance.ledger import Allowance, Ask, Hold
from tagmate.store.database import Database, StoreError, Tx
from tagmate.store.owed import owe
from tagmate.store.runs import Run

log = structlog.get_logger()

_LOCAL = "ollama/"  # The one provider that is known to run on the operator's own machines.
_NOTHING = Usage(cost=0)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class Priced(Protocol):
    @property
    def name(self) -> str: ...

    def rates(self, input_tokens: int) -> Rates | None: ...


class Meter:
    def __init__(
        self,
        db: Database,
        installation: InstallationFiles,
        owner: str,
        alert: Callable[[Tx, Run, str], None],
        observer: Observer = NOBODY,
    ) -> None:
        self._observer = observer
        self._db, self._installation, self._owner, self._alert = db, installation, owner, alert

    def caps(self, budget: Budget | None) -> tuple[Cap, ...]:
        """A channel's caps and the installation's; with no channel's, the installation's alone."""
        return caps_of(budget, self._installation.load().budget)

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
        sizes = tokens.most_input(prompt), tokens.likely_input(prompt), prompt.max_output

        async def make(output: int, count: Callable[[str], None]) -> Response:
            response = await model.request(replace(prompt, max_output=output), count)
            return replace(response, thinking=level_used(prompt.thinking, response.thinking))

        return await self.spend(
            run,
            self.quote(Payer.of(run), budget, model, purpose, *sizes),
            make,
            on_text=on_text,
            keep=keep,
            allowance=allowance,
        )

    async def spend(
        self,
        run: Run,
        quote: tuple[Ask, Rates | None],
        make: Callable[[int, Callable[[str], None]], Awaitable[Response]],
        *,
        on_text: Callable[[str], None],
        keep: Callable[[Tx, Response], None] | None = None,
        allowance: Allowance | None = None,
    ) -> Response:
        """The same for a request in any form. `make` is given its output limit and `on_text`."""
        ask, own = quote
        hold = await self._hold(ask, allowance)
        written = 0

        def count(text: str) -> None:
            nonlocal written
            written += len(text.encode(errors="replace")) or 4
            on_text(text)

        try:
            with self._observer.during("model", run=run, **_what(ask)) as facts:
                response = await make(hold.output, count)
                facts |= {"used": response.usage, "text": response.text}
        except BaseException as error:
            # Providers report nothing for a broken or cancelled stream, and may bill all of it.
            if isinstance(error, ModelError) and not error.billed and not written:
                owe(self._db, ledger.settle, hold, _NOTHING)
            else:
                guess = _estimate(ask, min(written // 3, hold.output))
                owe(self._db, self._settle, run, ask, hold, guess, (hold.tokens, hold.cost))
            raise
        used, at_most = _priced(response.usage, own), None
        if not used.input:
            written += len(str(response.calls))
            used, most = _estimate(ask, min(written // 3, hold.output)), min(written, hold.output)
            at_most = ask.worst(False, most), ask.worst(True, most)
        # A cap left it no room to say anything, so it is the cap that stops the run.
        tight = hold.tight if response.truncated and not response.text.strip() else None

        def settle(tx: Tx) -> CapReached | None:
            self._settle(tx, run, ask, hold, used, at_most, response.thinking)
            if tight:
                [now] = ledger.balances(tx, ask.payer, [tight.cap])
                wanted = ask.worst(tight.cap.money, ask.output)
                return CapReached(now, wanted, wanted)
            if keep:
                keep(tx, response)
            return None

        try:
            reached = await self._db.write(settle)
        except StoreError:  # The run asks again, and this reservation must not stand in its way.
            owe(self._db, self._settle, run, ask, hold, used, at_most, response.thinking)
            raise
        if reached:
            raise reached
        return response

    async def check(
        self, run: Run, budget: Budget, size: int, allowance: Allowance | None = None
    ) -> None:
        """Raises unless every cap has room left: `size` tokens, or any money. It holds nothing."""

        def check(tx: Tx) -> None:
            if allowance and allowance(tx) < size:
                raise LimitReached("This kind of work has used its share of today's tokens.")
            for balance in ledger.balances(tx, Payer.of(run), caps):
                if balance.left < (least := DOLLAR // 100 if balance.cap.money else size):
                    raise CapReached(balance, least, least)

        caps = self.caps(budget)
        await self._db.write(check)

    def charge(self, run: Run, ask: Ask, used: Usage, estimated: bool) -> asyncio.Future[None]:
        """Charge a request that a signed-in coding agent has made without us."""
        used = _priced(used, ask.rates)
        guess = used.input + used.output, round((used.cost or 0) * DOLLAR)

        def charge(tx: Tx) -> None:
            hold = ledger.reserve(tx, replace(ask, caps=()))
            assert hold
            self._settle(tx, run, ask, hold, used, guess if estimated else None)

        return self._db.write(charge)

    async def embed(
        self,
        channel_id: int,
        budget: Budget,
        model: Priced,
        texts: Sequence[str],
        request: Callable[[], Awaitable[tuple[Any, int]]],
    ) -> Any:
        """Request embeddings. It stops at the alert levels, so as never to take a reply's room."""
        sizes = sum(len(text.encode()) + 2 for text in texts), sum(map(tokens.likely, texts)), 0
        payer = await self._db.read(Payer.at, channel_id)
        ask, _ = self.quote(payer, budget, model, "embedding", *sizes)
        hold = await self._hold(replace(ask, modest=True), None)
        used, unsure = _estimate(ask, 0), True
        try:
            vectors, billed = await request()
            if billed:
                used, unsure = _priced(Usage(billed), ask.rates), False
        except ModelError as error:
            if not error.billed:
                used, unsure = _NOTHING, False
            raise
        finally:
            at_most = (hold.tokens, hold.cost) if unsure else None
            owe(self._db, ledger.settle, hold, used, at_most=at_most)
            self._observer.note("charged", used=used, **_what(ask))
        return vectors

    def quote(
        self,
        payer: Payer,
        budget: Budget,
        model: Priced,
        purpose: str,
        most: int,
        likely: int,
        output: int,
    ) -> tuple[Ask, Rates | None]:
        """A request with its caps and rates, and the operator's own rates if those are the ones."""
        installation = self._installation.load()
        caps = caps_of(budget, installation.budget)
        own = rates_in(installation.prices, model.name)
        own = own or (Rates.of(0, 0) if model.name.startswith(_LOCAL) else None)
        rates = own or model.rates(most)
        if rates is None and (cap := next((cap for cap in caps if cap.money), None)):
            raise ConfigError(
                f"I know no price for `{model.name}`, so I can't keep it within {cap.setting}. "
                "The operator can give its rates in DATA_DIR/prices.toml."
            )
        return Ask(payer, caps, model.name, purpose, rates, most, likely, output, self._owner), own

    async def _hold(self, ask: Ask, allowance: Allowance | None) -> Hold:
        pause = _FIRST_PAUSE
        while True:
            asked = self._db.write(ledger.reserve, ask, allowance)
            try:
                hold = await asyncio.shield(asked)
            except asyncio.CancelledError:
                asked.add_done_callback(self._give_back)
                raise
            if hold:
                return hold
            await asyncio.sleep(pause)  # Requests in flight hold the room; most use less of it.
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _give_back(self, asked: asyncio.Future[Hold | None]) -> None:
        if not asked.exception() and (hold := asked.result()):
            owe(self._db, ledger.settle, hold, _NOTHING)

    def _settle(
        self,
        tx: Tx,
        run: Run,
        ask: Ask,
        hold: Hold,
        used: Usage,
        at_most: tuple[int, int] | None,
        thinking: str | None = None,
    ) -> None:
        due = ledger.settle(tx, hold, used, ask.caps, at_most=at_most, thinking=thinking)
        if self._observer:
            tx.then(partial(self._observer.note, "charged", used=used, **_what(ask)))
        for balance in due:
            cap = balance.cap
            audit.record_for(
                tx, run, "budget_warning", limit=cap.name, used=cap.amount(balance.used)
            )
            tx.then(log.warning, f"{cap.name} is at its alert level in {run.place.channel.folder}")
        if due:
            self._alert(tx, run, "\n".join(balance.warning() for balance in due))


def _what(ask: Ask) -> dict[str, str]:
    return {"model": ask.model, "purpose": ask.purpose}


def _priced(used: Usage, rates: Rates | None) -> Usage:
    return replace(used, cost=rates.cost(used)) if rates else used


def _estimate(ask: Ask, output: int) -> Usage:
    return _priced(Usage(ask.likely_input, output), ask.rates)
