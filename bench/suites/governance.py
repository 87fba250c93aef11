"""The meter and the reports, on a year's record: a million audit entries, a million requests."""

import argparse
import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from sqlalchemy import BigInteger, cast, func, insert, literal, select

from bench.report import Row, Target
from tagmate.config.budget import ALERT, Budget
from tagmate.config.channels import ChannelFiles
from tagmate.config.settings import load_settings
from tagmate.core.chat import Channel
from tagmate.core.model import Rates, Usage
from tagmate.governance import audit, ledger
from tagmate.governance.caps import DOLLAR, Payer
from tagmate.governance.meter import Meter
from tagmate.store import schema
from tagmate.store.channels import open_conversation, save_channel
from tagmate.store.database import Database, Tx
from tagmate.store.migrate import migrate

CHANNELS, PEOPLE, DAYS, STEPS = 200, 1000, 365, 4
MODELS = "anthropic/claude-sonnet-4-6", "anthropic/claude-haiku-4-5", "openai/gpt-4o"
ACTIONS = "tool_call", "tool_result", "memory", "run_done"  # A run's entries.
CHECKS = 2000


class Model:
    name = MODELS[0]

    def rates(self, input_tokens: int) -> Rates:
        return Rates(3, 15, 0.3, 3.75)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--audit-rows", type=int, default=1_000_000, help="for governance")


def history(runs: int) -> Iterator[tuple[int, float, int, str]]:
    """Each run's id, time, channel and person. A person uses five channels."""
    dice, now = random.Random(0), time.time()
    for run in range(1, runs + 1):
        person = dice.randrange(PEOPLE)
        channel = (person * 7 + dice.randrange(5)) % CHANNELS + 1
        yield run, now - DAYS * 86400 * (1 - run / runs), channel, f"U{person}"


def fill(tx: Tx, rows: int) -> None:
    for n in range(CHANNELS):
        open_conversation(tx, save_channel(tx, Channel("slack", "T1", f"C{n}", f"team-{n}")), "")
    last, runs, accounts = audit.Head(), history(rows // STEPS), set()
    while some := list(islice(runs, 5000)):
        asked, requests, entries = [], [], []
        for run, at, channel, person in some:
            who = {"channel_id": channel, "requester_id": person}
            asked.append(who | _run(run, at, channel, person))
            accounts.update(
                Payer(channel, person, f"slack:{person}", run, run).accounts(at).values()
            )
            for action in ACTIONS:
                what = {"purpose": "mention", "model": MODELS[channel % 3], "at": at}
                requests.append(who | what | {"run_id": run, "input": 4000, "cost": 0.012})
                detail = f'{{"tool":"web_search","arguments":"a question, number {run}"}}'
                entries.append(audit.sealed(last, at, channel, run, person, action, detail))
                last = audit.Head(entries[-1]["id"], entries[-1]["hash"])
        for table, values in (
            (schema.runs, asked),
            (schema.usage, requests),
            (schema.audit, entries),
        ):
            tx.run(insert(table), values)
    tx.run(insert(schema.spend), [{"account": a, "used": 1, "held": 0} for a in sorted(accounts)])
    add_up(tx)


def _run(run: int, at: float, channel: int, person: str) -> dict[str, object]:
    return {
        "id": run,
        "key": str(run),
        "conversation_id": channel,
        "kind": "mention",
        "state": "done" if run % 100 else "failed",
        "asked_at": at,
        "ended_at": at + 5,
        "requester_name": f"Person {person}",
        "requester_role": 3,
        "timezone": "UTC",
        "instruction": "",
        "marks": "",
    }


def add_up(tx: Tx) -> None:
    """The daily sums, as the meter would have kept them."""
    c = schema.usage.c
    keys = func.date(c.at, "unixepoch"), c.channel_id, c.requester_id, c.model, c.purpose
    counts = map(func.sum, (c.input, c.output, c.cache_read, c.cache_write))
    rest = cast(func.sum(c.cost) * DOLLAR, BigInteger), func.count(), literal(0), literal(0)
    sums = select(*keys, *counts, *rest, func.max(c.run_id)).group_by(*keys)
    tx.run(insert(schema.usage_days).from_select(schema.usage_days.c.keys(), sums))


def meter_rows(tx: Tx, meter: Meter, budget: Budget, runs: int) -> list[Row]:
    """Under all twenty caps. The commit is left out, as a transaction shares it with others."""
    checking, settling = [], []
    for run, _, channel, person in islice(history(runs), CHECKS):
        payer = Payer(channel, person, f"slack:{person}", run, run)
        began = time.perf_counter()
        ask, _ = meter.quote(payer, budget, Model(), "mention", 8000, 4000, 8192)
        hold = ledger.reserve(tx, ask)
        between = time.perf_counter()
        ledger.settle(tx, hold, Usage(4000, 200, cost=0.015), ask.caps)
        checking.append((between - began) * 1000)
        settling.append((time.perf_counter() - between) * 1000)
    return [
        Row("budget check and reservation, median", statistics.median(checking), "ms", Target(1)),
        Row("the same, 95th percentile", statistics.quantiles(checking, n=20)[-1], "ms"),
        Row("settling afterwards, median", statistics.median(settling), "ms"),
    ]


async def prepare_and_meter(home: Path, rows: int) -> list[Row]:
    settings = load_settings(environ={"DATA_DIR": str(home)})
    limits = {key: 10**12 if "tokens" in key else 10**6 for key in Budget.model_fields}
    del limits[ALERT]
    (home / "BUDGET.md").write_text("\n".join(f"{key} = {n}" for key, n in limits.items()))
    migrate(settings.database)
    db = Database(settings.database)
    try:
        await db.write(fill, rows)
        meter = Meter(db, ChannelFiles(settings, {}).installation, "bench", lambda *_: None)
        return await db.write(meter_rows, meter, Budget(**limits), rows // STEPS)
    finally:
        await db.close()


def command(home: Path, words: str, repeats: int, target: Target | None = None) -> Row:
    """From the start of the process to its end."""
    env = {"DATA_DIR": str(home), "PATH": os.environ["PATH"], "TAGMATE_RUN_SUMMARIES": "off"}
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        argv = sys.executable, "-m", "tagmate", *words.split()
        subprocess.run(argv, env=env, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return Row(f"tagmate {words}", statistics.median(times), "s", target)


def run(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        home, repeats = Path(folder), 3 * options.repeats
        rows = [Row("audit entries, and as many requests", options.audit_rows)]
        rows += asyncio.run(prepare_and_meter(home, options.audit_rows))
        for words in ("usage", "usage --by person --csv", "usage --by day -c C7", "usage --all"):
            rows.append(command(home, words, repeats, Target(1)))
        others = "audit -p U7 -a tool", "audit --since 30d --until 29d", "audit --search absent"
        rows += [command(home, words, repeats) for words in (*others, "logs --failed -c C7")]
        return [*rows, command(home, "audit verify", 1)]
