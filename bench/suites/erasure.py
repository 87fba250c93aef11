"""`tagmate forget` of one person's share of a made-up channel, while another process writes."""

import argparse
import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from sqlalchemy import func, insert, select

from bench.report import Row, Target
from tagmate.app import running
from tagmate.cli.commands.forget import UNFINISHED
from tagmate.config.settings import load_settings
from tagmate.core.chat import Channel, Message, Person, Place, Role
from tagmate.governance import audit
from tagmate.runtime.echo import BLOT
from tagmate.store import journal
from tagmate.store.channels import open_conversation, save_channel
from tagmate.store.database import Tx
from tagmate.store.runs import add_run, move_run
from tagmate.store.schema import messages

START = 1_600_000_000
CHANNEL = Channel("local", "", "bench", "bench")
PEOPLE = [Person(name, name, Role.MEMBER) for name in ("leaver", "stayer")]
ASKS_EVERY = 101  # One message in so many is a request, with a tool call and an answer.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--forget-messages", type=int, default=100_000, metavar="N")


def run(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(_measure(Path(home), options.forget_messages))


async def _measure(home: Path, count: int) -> list[Row]:
    env = {"HOME": str(home), "DATA_DIR": str(home / "data"), "TAGMATE_EMBEDDINGS": "off"}
    async with running(load_settings(environ=env), serving=False) as app:
        await app.services.db.write(_fill, 2 * count)
        await app.services.search.finish(lambda *_: None)
        command = [sys.executable, "-m", "tagmate", "forget", "--person", "leaver", "--yes"]
        began, before, waits = time.monotonic(), os.times(), []
        process = await asyncio.create_subprocess_exec(*command, env=env, stdout=-1, stderr=-1)
        ended = asyncio.create_task(process.communicate())
        while not ended.done():
            sent = time.monotonic()
            await app.intake.receive(
                Message(Place(CHANNEL), str(sent), PEOPLE[1], "hi", time.time())
            )
            waits.append((time.monotonic() - sent) * 1000)
            await asyncio.sleep(0.05)
        seconds, after = time.monotonic() - began, os.times()
        blotted = select(func.count()).where(messages.c.text.contains(BLOT))
        [damaged] = await app.services.db.read(Tx.one, blotted)
        left = select(func.count()).where(messages.c.author_id == PEOPLE[0].id, ~messages.c.deleted)
        [kept] = await app.services.db.read(Tx.one, left)
    if process.returncode not in (0, UNFINISHED) or kept:
        raise RuntimeError(f"Forgetting failed: {ended.result()}")
    name = f"forget {count:,} messages"
    return [
        Row(f"{name}: time", seconds, "s", Target(30)),
        Row(f"{name}: CPU", sum(after[2:4]) - sum(before[2:4]), "s"),
        Row(f"{name}: storing another, median", statistics.median(waits), "ms", Target(100)),
        Row(f"{name}: storing another, worst", max(waits), "ms", Target(1000)),
        Row(f"{name}: others' replies that lost words", damaged, ""),
    ]


def _fill(tx: Tx, count: int) -> None:
    rng, channel_id = random.Random(count), save_channel(tx, CHANNEL)
    words = ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 9))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def prose(most: int) -> str:
        return " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(3, most)))

    def row(
        key: str, by: Person, at: int, text: str, run_id: int | None = None
    ) -> dict[str, object]:
        who = {"author_id": by.id, "author_name": by.name, "author_role": int(by.role)}
        what = {"text": text, "at": START + at * 60, "run_id": run_id}
        asks = not run_id and at % ASKS_EVERY == 0
        return (
            {"channel_id": channel_id, "key": key, "thread": str(at), "addressed": asks}
            | who
            | what
        )

    tx.run(insert(messages), [row(str(n), PEOPLE[n % 2], n, prose(30)) for n in range(count)])
    for n in range(0, count, ASKS_EVERY):
        talk, by, at = open_conversation(tx, channel_id, str(n)), PEOPLE[n % 2], START + n * 60
        run_id = add_run(tx, channel_id, talk, "mention", by, message_id=n + 1, asked_at=at)
        call, answer = (
            {"id": "1", "name": "search", "arguments": f'{{"query":"{prose(8)}"}}'},
            prose(200),
        )
        journal.append(tx, talk, run_id, "response", {"text": "", "calls": [call]})
        audit.record(
            tx, "tool_call", by.id, channel_id, run_id, tool="search", arguments=call["arguments"]
        )
        journal.append(tx, talk, run_id, "result", {"text": prose(1000)})
        journal.append(tx, talk, run_id, "response", {"text": answer, "calls": []})
        move_run(tx, run_id, "done", ended_at=at + 5)
        tx.run(
            insert(messages), row(f"{n}r", Person("self", "Tagmate", Role.SELF), n, answer, run_id)
        )
