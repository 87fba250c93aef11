"""Import, search and replies in a store of a million made-up messages, a fifth in one channel.

Embedding them would take most of an hour, so the large channel's stored vectors are random. The
queries are embedded by the real model, and a new message arrives before each.
"""

import argparse
import asyncio
import contextlib
import json
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.report import Row, Target
from bench.suites import imports, recall
from tagmate.recall import queue
from tagmate.recall.embedding.local import DEFAULT
from tagmate.store.channels import find_channel
from tagmate.store.connections import connect
from tagmate.store.database import Tx
from tests.fakes.model import FakeModel
from tests.fakes.slack import ALICE, FakeSlack
from tests.harness import Team
from tests.tools.using import descendants

LARGE = "C0"
QUERIES, REPLIES = 200, 40
_ARRIVE = """
    INSERT INTO messages (channel_id, key, thread, author_id, author_name, author_role, text, at)
    SELECT channel_id, :key, :key, author_id, author_name, author_role, text, :at FROM messages
    WHERE id = :id"""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scale-messages", type=int, default=1_000_000, metavar="N")


def prepare(options: argparse.Namespace) -> None:
    asyncio.run(recall.embed([["Fetch the model."]]))


def run(options: argparse.Namespace) -> list[Row]:
    count, memory = options.scale_messages, Target(500)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty:
        home = Path(folder)
        seconds, mib = imports._import("slack", imports._slack(home, count), home, count)
        channel_id = add_random_vectors(home / "data")
        waits, cpu, held = search(home / "data", channel_id)
        (bare_cpu, bare_wait), (full_cpu, full_wait) = asyncio.run(replies(Path(empty), home))
    noise = Target(1.1, times="empty store")
    return [
        Row("import", count / seconds, "messages/CPU s", Target(10_000, at_least=True)),
        Row("import: peak memory", mib, "MiB", memory),
        Row("search: first, with start-up", waits[0], "ms"),
        Row("search: median", statistics.median(waits[1:]), "ms"),
        Row("search: p95", float(np.percentile(waits[1:], 95)), "ms", Target(100)),
        Row("search: p95 of CPU", float(np.percentile(cpu[1:], 95)), "ms", Target(100)),
        Row("search: peak memory, with the model", held, "MiB", memory),
        Row("reply: CPU", full_cpu, "ms", noise, {"empty store": bare_cpu}),
        Row("reply: wait", full_wait, "ms", noise, {"empty store": bare_wait}),
    ]


def add_random_vectors(data: Path) -> int:
    rng = np.random.default_rng(0)
    with connect(data / "tagmate.db").connect() as connection:
        connection.exec_driver_sql("BEGIN")
        tx = Tx(connection)
        channel_id = find_channel(tx, LARGE)[0]
        [shelf] = queue.shelves_of(tx, channel_id)
        while (batch := queue.unembedded(tx, shelf.id, DEFAULT, 4000))[1]:
            rows = rng.standard_normal((len(batch[1]), 384), np.float32)
            queue.store_vectors(tx, batch[0], DEFAULT, list(batch[1]), [rows])
        connection.commit()
    return channel_id


def search(data: Path, channel_id: int) -> tuple[list[float], list[float], float]:
    """Each query has words of a stored message. None of them is a stopword, however common."""
    rng, waits, cpu = random.Random(0), [], []
    command = [sys.executable, "-m", "tagmate", "search", "--channel", LARGE, "--json", "-"]
    env, pipe = recall.environment(str(data), "local"), subprocess.PIPE
    with (
        contextlib.closing(sqlite3.connect(data / "tagmate.db", isolation_level=None)) as db,
        subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process,
    ):
        assert process.stdin and process.stdout
        sample = "SELECT id, text, author_name FROM messages WHERE channel_id = ? AND id % 29 = 0"
        said = db.execute(sample, [channel_id]).fetchall()
        for n, (message_id, text, speaker) in enumerate(rng.choices(said, k=QUERIES + 1)):
            db.execute(_ARRIVE, {"key": f"new{n}", "at": imports.START + n, "id": message_id})
            frame = rng.choice(["{}", f"What did {speaker} say about {{}}?", "{} in March 2021"])
            began, used = time.perf_counter(), cpu_ms(process.pid) if n else 0
            print(frame.format(" ".join(text.split()[:6])), file=process.stdin, flush=True)
            if len(json.loads(process.stdout.readline())) != 10:
                raise RuntimeError("A search found too little.")
            waits.append((time.perf_counter() - began) * 1000)
            cpu.append(cpu_ms(process.pid) - used)
        if len(members := family(process.pid)) < 2:
            raise RuntimeError("The embedding model did not load.")
        return waits, cpu, sum(map(peak_mib, members))


async def replies(*homes: Path) -> list[tuple[float, float]]:
    """A server's median CPU and wait for a mention. The servers take turns, to share the noise."""
    async with contextlib.AsyncExitStack() as stack:
        taken: dict[Team, list[tuple[float, float]]] = {}
        for home in homes:
            slack = await stack.enter_async_context(FakeSlack(time_scale=0.001))
            slack.add_channel("c0", id=LARGE)
            team = Team(slack, await stack.enter_async_context(FakeModel()), home)
            stack.push_async_callback(team.stop)
            taken[await team.spawn()] = []
        for n in range(2 * REPLIES):  # The first half fills the empty store's context window.
            for team, times in taken.items():
                began, used = time.perf_counter(), cpu_ms(team.process.pid)
                ts = await team.slack.mention(LARGE, ALICE, f"Question {n}")
                while not team.slack.replies(LARGE, ts):
                    await asyncio.sleep(0.001)
                waited = (time.perf_counter() - began) * 1000
                await asyncio.sleep(0.05)
                times.append((cpu_ms(team.process.pid) - used, waited))
    return [tuple(np.median(times[REPLIES:], axis=0)) for times in taken.values()]


def family(pid: int) -> list[int]:
    return [pid, *descendants(pid)]


def cpu_ms(pid: int) -> float:
    # The kernel's clock id for another process's CPU time.
    return sum(time.clock_gettime(~member << 3 | 2) for member in family(pid)) * 1000


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
