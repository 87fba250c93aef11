"""Greedy requests against one database, with a provider that keeps its own bill.

As a program it spends until it is killed or refused everywhere: spending.py DATA_DIR NAME
"""

import asyncio
import json
import random
import sys
from contextlib import suppress
from pathlib import Path

import time_machine

from tagmate.config.channels import ChannelFiles
from tagmate.config.settings import load_settings
from tagmate.core import tokens
from tagmate.core.errors import LimitReached, ModelError
from tagmate.core.model import Prompt, Rates, Response, Said, Usage
from tagmate.governance.meter import Meter
from tagmate.store.database import Database
from tagmate.store.runs import find_runs

MIDDAY = 1_800_014_400.0  # So that no day ends during a test.
RATES = Rates(3, 15, 0.3, 3.75)


class Provider:
    """It bills for the whole answer when it is asked, whether or not anyone stays to hear it."""

    name = "test/model"

    def __init__(self, bills, dice, run):
        self.bills, self.dice, self.run = bills, dice, run

    def rates(self, input_tokens):
        return RATES

    async def request(self, prompt, on_text):
        dice, run = self.dice, self.run
        if dice.random() < 0.05:
            raise ModelError("Too many requests.")
        sent = dice.choice([tokens.likely_input(prompt), tokens.most_input(prompt)])
        output = dice.choice([1, prompt.max_output // 2, prompt.max_output])
        read, written = dice.choice([(0, 0), (sent // 2, 0), (0, sent)])
        usd = ((sent - read - written) * 3 + read * 0.3 + written * 3.75 + output * 15) / 1e6
        bill = {"tokens": sent + output, "usd": usd, "request": run.root_id}
        bill |= {"channel": run.place.channel.folder, "person": run.requester.id}
        with self.bills.open("a") as file:
            file.write(json.dumps(bill) + "\n")
        await asyncio.sleep(dice.random() / 100)
        if dice.random() < 0.1:
            raise ModelError("The stream broke.", billed=True)
        if dice.random() < 0.1:
            on_text("x" * output)
            return Response("x" * output)  # With no count of its own.
        return Response("Done.", usage=Usage(sent, output, read, written, usd))


class Spender:
    """One process's meter, on a connection of its own."""

    def __init__(self, data_dir, name):
        settings = load_settings(environ={"DATA_DIR": str(data_dir)})
        self.name, self.dead, self.refusals = name, False, set()
        self.bills, self.dice = data_dir / "bills", random.Random(name)
        self.db, self.files = Database(settings.store), ChannelFiles(settings, {})
        self.meter = Meter(self, self.files.installation, name, lambda *_: None)

    def write(self, *args, **kwargs):
        """A dead process writes nothing more, not even in its `finally`."""
        return asyncio.Future() if self.dead else self.db.write(*args, **kwargs)

    async def spend(self, requests):
        runs, dice = await self.db.read(find_runs), self.dice
        for _ in range(requests):
            run = dice.choice(runs)
            said = Said(dice.choice(["word ", "A1{", "語"]) * dice.randrange(1, 400))
            prompt = Prompt("Be brief.", (said,), max_output=dice.choice([100, 1000, 4000]))
            budget = self.files.load(run.place.channel.folder).budget
            model = Provider(self.bills, dice, run)
            try:
                with suppress(ModelError, TimeoutError):
                    async with asyncio.timeout(dice.choice([None, None, dice.random() / 100])):
                        await self.meter.request(
                            run, budget, model, prompt, purpose="test", on_text=lambda _: None
                        )
            except LimitReached as error:
                self.refusals.add((error.balance.cap.installation, error.balance.cap.key))


async def main(data_dir, name):
    spender = Spender(Path(data_dir), name)
    print("ready", flush=True)
    await asyncio.gather(*(spender.spend(10_000) for _ in range(6)))


if __name__ == "__main__":
    with time_machine.travel(MIDDAY):
        asyncio.run(main(*sys.argv[1:]))
