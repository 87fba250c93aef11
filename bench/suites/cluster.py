"""A gateway and three workers on real PostgreSQL and Temporal: cost per turn, then faults."""

import argparse
import asyncio
import contextlib
import os
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench.report import Row, Target
from bench.slackrig.process import CPU_TICKS, PARENT
from tests.cluster import Cluster
from tests.fakes.model import FakeModel, Reply, text_of
from tests.fakes.slack import ALICE, FakeSlack
from tests.harness import Team
from tests.servers import Postgres, Temporal, postgres_rows

CHANNELS, WARM_UP, TURNS, BURST, MENTIONS = 50, 30, 100, 300, 1000
CAP = 60_000  # Tokens a day in the first channel: fewer than its mentions need.
NONE = Target(0)
_WORK = (
    "SELECT xact_commit AS commits, tup_inserted + tup_updated + tup_deleted AS rows,"
    " pg_current_wal_lsn() - '0/0' AS log FROM pg_stat_database WHERE datname = current_database()"
)


def run(options: argparse.Namespace) -> list[Row]:
    if not (Postgres.available() and Temporal.available()):
        print(f"\nThe cluster is skipped. {Postgres.MISSING} Or: {Temporal.MISSING}")
        return []
    with (
        tempfile.TemporaryDirectory() as home,
        Postgres(durable=True) as postgres,
        postgres.database() as url,
        Temporal() as temporal,
    ):
        return asyncio.run(_measure(Path(home), postgres, url, temporal))


async def _measure(home: Path, postgres: Postgres, url: str, temporal: Temporal) -> list[Row]:
    async with FakeSlack(time_scale=0.002) as slack, FakeModel() as model:
        team = Team(slack, model, home)
        async with Cluster(team, url, temporal) as cluster:
            load = Load(team, cluster, postgres, temporal)
            await asyncio.gather(*map(cluster.start, ("gateway", "worker", "worker", "worker")))
            await team.until(lambda: slack.connected)
            return [*await load.cost(url), *await load.faults()]


class Load:
    def __init__(self, team: Team, cluster: Cluster, postgres: Postgres, temporal: Temporal):
        self.team, self.cluster, self.postgres, self.temporal = team, cluster, postgres, temporal
        self.channels = [team.slack.add_channel(f"room{n}") for n in range(CHANNELS)]
        self.asked: list[tuple[str, str]] = []
        self.seconds, self.billed = 0.0, Counter[str]()
        team.model.respond = self._respond

    def _respond(self, body: dict) -> Reply:
        prompt = text_of(body)
        number = int(re.findall(r"REQ-(\d+)", prompt)[-1])
        self.billed[self.asked[number][0]] += len(prompt) // 4 + 5
        return Reply(f"ANS-{number}.", delay=self.seconds, usage=(len(prompt) // 4, 5))

    async def ask(self, channels: list[str]) -> int:
        number = len(self.asked)
        self.asked.append((channel := channels[number % len(channels)], ""))
        ts = await self.team.slack.mention(channel, ALICE, f"REQ-{number}")
        self.asked[number] = channel, ts
        return number

    def answers(self, number: int) -> int:
        """A draft still has its Stop button. A request at the cap is told so instead."""
        return sum(
            (f"ANS-{number}." in post.text and not post.buttons)
            or ("Grant" in " ".join(post.buttons) and post.channel == self.channels[0])
            for post in self.team.slack.replies(*self.asked[number])
        )

    def repeats(self, number: int) -> bool:
        """Besides its answer or draft, a thread may get one of each notice about the cap."""
        texts = [post.text for post in self.team.slack.replies(*self.asked[number])]
        return len(set(texts)) < len(texts) or sum("It resets" not in text for text in texts) > 1

    async def wait(self, numbers: list[int], every: float = 0.2) -> None:
        """Until all are answered, or none has been for a minute."""
        left, last = set(numbers), time.monotonic()
        while left and time.monotonic() < last + 60:
            await asyncio.sleep(every)
            if done := set(filter(self.answers, left)):
                left, last = left - done, time.monotonic()

    async def cost(self, url: str) -> list[Row]:
        times = []
        for _ in range(WARM_UP + TURNS):
            began = time.perf_counter()
            await self.wait([await self.ask(self.channels[1:])], 0.002)
            times.append((time.perf_counter() - began) * 1000)
        await asyncio.sleep(11)  # PostgreSQL counts an idle session's work this late.
        cpu, [work], began = self._cpu(), postgres_rows(url, _WORK), time.perf_counter()
        await self.wait([await self.ask(self.channels[1:]) for _ in range(BURST)])
        took, cpu = time.perf_counter() - began, self._cpu() - cpu
        await asyncio.sleep(11)
        [after] = postgres_rows(url, _WORK)
        each = {name: float(after[name] - work[name]) / BURST for name in work}
        return [
            Row("p50 to answer", statistics.median(times[WARM_UP:]), "ms"),
            Row(f"turns a second, in a burst of {BURST}", BURST / took),
            *(Row(f"CPU per turn, {name}", used / BURST, "ms") for name, used in cpu.items()),
            Row("transactions per turn", each["commits"]),
            Row("rows written per turn", each["rows"]),
            Row("write-ahead log per turn", each["log"] / 1000, "kB"),
        ]

    def _cpu(self) -> Counter[str]:
        """In milliseconds, of each kind of process and its children."""
        kinds = {p.pid: name.partition("-")[0] for name, p in self.cluster.processes.items()}
        kinds |= {self.postgres.pid: "PostgreSQL", self.temporal.process.pid: "Temporal"}
        used = Counter[str]()
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                stat = path.read_text().rpartition(")")[2].split()
                if kind := kinds.get(int(path.parent.name)) or kinds.get(int(stat[PARENT])):
                    used[kind] += sum(map(int, stat[CPU_TICKS])) * 1000 // os.sysconf("SC_CLK_TCK")
        return used

    async def faults(self) -> list[Row]:
        capped, self.seconds = self.channels[0], 2
        self.team.write(capped, "BUDGET.md", f"max_tokens_per_day = {CAP}")
        numbers, harming = [], asyncio.create_task(self._harm())
        for _ in range(MENTIONS):
            numbers.append(await self.ask([capped, capped, *self.channels]))
            await asyncio.sleep(0.1)
        await harming
        await self.wait(numbers)
        await asyncio.sleep(15)  # A duplicate may be yet to come.
        return [
            Row(f"of {MENTIONS}, lost", sum(not self.answers(n) for n in numbers), "", NONE),
            Row("duplicated", sum(map(self.repeats, numbers)), "", NONE),
            Row("tokens billed in a capped channel", self.billed[capped], "", Target(CAP)),
            Row("model requests made again", len(self.team.model.requests) - self._answered()),
        ]

    def _answered(self) -> int:
        return len({re.findall(r"REQ-\d+", text_of(r))[-1] for r in self.team.model.requests})

    async def _harm(self) -> None:
        """Four workers are killed and two frozen, and each server crashes once."""
        dice, cluster = random.Random(11), self.cluster
        for server in (self.postgres, self.temporal):
            for fault in ("kill", "freeze", "kill"):
                await asyncio.sleep(dice.uniform(2, 4))
                name = dice.choice([name for name in cluster.processes if "worker" in name])
                if fault == "kill":
                    await cluster.kill(name)
                    await cluster.start("worker")
                else:
                    with cluster.frozen(name):
                        await asyncio.sleep(15)
            await asyncio.to_thread(server.stop)
            await asyncio.sleep(5)
            await asyncio.to_thread(server.start)
