"""Steady mixed load on one process, to see whether its memory, tasks or file handles grow."""

import argparse
import asyncio
import random
import statistics
import time
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from bench.chaos import command, verdict
from bench.chaos.faults import Faults
from bench.chaos.people import People
from bench.chaos.stage import Stage, staged
from bench.report import Row, Target

# Each figure's metric, its unit in that metric's terms, and how far it may rise.
FIGURES = {
    "memory, MiB": ("process_resident_memory_bytes", 2**20, 8),
    "tasks": ("tagmate_tasks", 1, 5),
    "file handles": ("process_open_fds", 1, 5),
}
SAMPLES, PRINTED = 180, 30


async def run(options: argparse.Namespace, home: Path) -> command.Outcome:
    seconds = options.minutes * 60
    async with staged(home, options.seed, chats=5, cap=30_000, idle=20) as stage:
        people = People(stage, random.Random(f"people {options.seed}"))
        faults = Faults(stage, random.Random(f"faults {options.seed}"), options.faults)
        async with asyncio.TaskGroup() as group:
            watching = group.create_task(people.watch(4))
            load = group.create_task(_load(people, faults, options.rate))
            samples = await _samples(stage, seconds)
            load.cancel()
            found = await verdict.settle(stage, people, 90)
            watching.cancel()
        rows = verdict.rows(stage, people, found)
    return [*rows, Row("faults", faults.struck.total()), *growth(samples)], found


async def _load(people: People, faults: Faults, rate: float) -> None:
    while True:
        request = await asyncio.shield(people.ask())
        if request.number % 10 == 0:
            await faults.strike()
        await asyncio.sleep(1 / rate)


async def _samples(stage: Stage, seconds: float) -> list[dict[str, float]]:
    url = f"http://127.0.0.1:{stage.server.env['TAGMATE_MONITOR_PORT']}/metrics"
    began, samples = time.monotonic(), []
    print("minute", *FIGURES, sep="  ", flush=True)
    async with aiohttp.ClientSession() as client:
        for count in range(1, SAMPLES + 1):
            await asyncio.sleep(began + seconds * count / SAMPLES - time.monotonic())
            async with client.get(url) as response:
                families = text_string_to_metric_families(await response.text())
            values = {sample.name: sample.value for one in families for sample in one.samples}
            now = {name: values[metric] / unit for name, (metric, unit, _) in FIGURES.items()}
            samples.append(now)
            if count % (SAMPLES // PRINTED) == 0:
                cells = (f"{value:{len(name)}.0f}" for name, value in now.items())
                print(f"{(time.monotonic() - began) / 60:6.1f}", *cells, sep="  ", flush=True)
    return samples


def growth(samples: list[dict[str, float]]) -> list[Row]:
    """The last third against the middle one. In the first, code loads and caches fill."""
    third, rows = len(samples) // 3, []
    for name, (_, _, most) in FIGURES.items():
        values = [sample[name] for sample in samples]
        middle, last = map(statistics.median, (values[third:-third], values[-third:]))
        rows.append(Row(f"{name}: last third", last))
        rows.append(Row(f"{name}: growth", last - middle, target=Target(most)))
    return rows


if __name__ == "__main__":
    parser = command.parser("soak", __doc__)
    parser.add_argument("--minutes", type=command.at_least(0.1, float), default=30)
    parser.add_argument("--rate", type=command.at_least(0.1, float), default=1, help="a second")
    raise SystemExit(command.perform(run, parser.parse_args()))
