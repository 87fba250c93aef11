"""Latency, burst and crash on every platform that has a driver in tests/fakes.

The fakes shorten their rate windows, so these figures show Tagmate's own cost and pacing.
"""

import argparse
import asyncio
import contextlib
import importlib
import itertools
import os
import re
import shlex
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from bench.report import Row, Target
from bench.slackrig.process import Bot
from tagmate.testing.model import Model
from tagmate.testing.rig import Rig

FAKES = Path(__file__).parents[2] / "tests" / "fakes"
CHATS, WARM_UP, TURNS, BURST, IN_FLIGHT, OFFLINE = 20, 20, 150, 200, 20, 5
TURN_SECONDS = 0.08  # Closer together, turns would queue for Discord's 50 requests a second.
QUIET_SECONDS = 15  # With no answer for this long, what is missing is lost.
NONE, NEAR_SLACK = Target(0), Target(1.5, times="slack")
FIGURES = {
    "latency, p50 to answer": ("ms", None),
    "latency, p95 to answer": ("ms", None),
    "latency, CPU per turn": ("ms", NEAR_SLACK),
    f"burst, {BURST} mentions": ("s", None),
    "burst, CPU per turn": ("ms", NEAR_SLACK),
    "crash, last answer": ("s", None),
    "lost": ("", NONE),
    "duplicated": ("", NONE),
}


class Served:
    """`tagmate serve` in a process of its own, on one fake platform."""

    def __init__(self, rig: Rig, home: Path) -> None:
        self.rig, self.driver = rig, rig.driver
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"} | rig.env
        command = f"exec {shlex.quote(sys.executable)} -m tagmate serve"
        self.bot = Bot(command, env, home, home / "server.log")
        self.chats: list[str] = []
        self.asked: dict[int, str] = {}
        self.figures: dict[str, float] = {}

    async def start(self) -> None:
        self.bot.spawn()
        await self.rig.until(lambda: self.driver.connected or self.bot.exited, 120)
        if self.bot.exited:
            raise RuntimeError(self.bot.log.read_text(errors="replace")[-2000:])

    async def ask(self) -> int:
        number = len(self.asked) + 1
        chat = self.asked[number] = self.chats[number % len(self.chats)]
        await self.driver.say(chat, "alice", f"REQ-{number}", mention=True)
        return number

    def answers(self, numbers: list[int]) -> Counter[int]:
        """How often each has been answered in its own chat. A draft still has its Stop button."""
        return Counter(
            number
            for chat in {self.asked[number] for number in numbers}
            for seen in self.driver.seen(chat)
            for number in map(int, re.findall(r"ANS-([0-9]+)\.", seen.text))
            if number in numbers and self.asked[number] == chat and not seen.buttons
        )

    async def wait(self, numbers: list[int], every: float = 0.05) -> float:
        """The time of the last answer, once all are in or no more come."""
        count, last = 0, time.perf_counter()
        while count < len(numbers) and time.perf_counter() < last + QUIET_SECONDS:
            await asyncio.sleep(every)
            if (now := len(self.answers(numbers))) > count:
                count, last = now, time.perf_counter()
        return last


def add_options(parser: argparse.ArgumentParser) -> None:
    names = sorted(path.parent.name for path in FAKES.glob("*/driver.py"))
    parser.add_argument("--platforms", nargs="+", choices=names, default=names)


def run(options: argparse.Namespace) -> list[Row]:
    names = sorted(set(options.platforms), key=lambda name: (name != "slack", name))
    runs = [asyncio.run(_measure(names)) for _ in range(options.repeats)]

    def value(name: str, figure: str) -> float:
        summary = max if FIGURES[figure][1] is NONE else statistics.median
        return summary([one[name].figures[figure] for one in runs])

    rows = []
    for name, (figure, (unit, target)) in itertools.product(names, FIGURES.items()):
        compared = name != "slack" and "slack" in names and target is not NONE
        if (target is NEAR_SLACK and name == "slack") or (
            figure == "duplicated" and "lookup" in runs[0][name].driver.lacks
        ):
            target = None
        peers = {"slack": value("slack", figure)} if compared else {}
        rows.append(Row(f"{name}: {figure}", value(name, figure), unit, target, peers))
    return rows


async def _measure(names: list[str]) -> dict[str, Served]:
    async with contextlib.AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(_served(name)) for name in names]
        await _latency(servers)
        for served in servers:
            await _burst(served)
        for served in servers:
            await _crash(served)
            with contextlib.suppress(AssertionError):  # A duplicate may be yet to come.
                await served.rig.idle()
            answers = served.answers(list(served.asked))
            served.figures["lost"] = len(served.asked) - len(answers)
            served.figures["duplicated"] = answers.total() - len(answers)
    return dict(zip(names, servers, strict=True))


@contextlib.asynccontextmanager
async def _served(name: str) -> AsyncIterator[Served]:
    with tempfile.TemporaryDirectory() as home:
        make = importlib.import_module(f"tests.fakes.{name}.driver").DRIVER
        async with make() as driver, Model() as model:
            served = Served(Rig(driver, model, Path(home)), Path(home))
            try:
                await served.start()
                served.chats = [await served.rig.chat() for _ in range(CHATS)]
                yield served
            finally:
                served.bot.kill()


async def _latency(servers: list[Served]) -> None:
    """The platforms take turns, so that a drifting machine affects them alike."""
    times: dict[Served, list[float]] = {served: [] for served in servers}
    for turn in range(WARM_UP + TURNS):
        if turn == WARM_UP:
            before = {served: served.bot.cpu_ms() for served in servers}
        due = time.perf_counter() + TURN_SECONDS
        for served in servers:
            began = time.perf_counter()
            times[served].append(await served.wait([await served.ask()], 0.001) - began)
        await asyncio.sleep(due - time.perf_counter())
    for served in servers:
        cuts = statistics.quantiles(times[served][WARM_UP:], n=20)
        served.figures["latency, p50 to answer"] = cuts[9] * 1000
        served.figures["latency, p95 to answer"] = cuts[18] * 1000
        served.figures["latency, CPU per turn"] = (served.bot.cpu_ms() - before[served]) / TURNS


async def _burst(served: Served) -> None:
    before, began = served.bot.cpu_ms(), time.perf_counter()
    numbers = await asyncio.gather(*(served.ask() for _ in range(BURST)))
    served.figures[f"burst, {BURST} mentions"] = await served.wait(numbers) - began
    served.figures["burst, CPU per turn"] = (served.bot.cpu_ms() - before) / BURST


async def _crash(served: Served) -> None:
    """Kill it while some answers are out, some are drafts, and some have not begun."""
    served.rig.model.seconds, numbers = 2, []
    for _ in range(IN_FLIGHT):
        numbers.append(await served.ask())
        await asyncio.sleep(0.12)
    served.bot.kill()
    await served.rig.until(lambda: not served.driver.connected)
    if "catch_up" not in served.driver.lacks:
        numbers += [await served.ask() for _ in range(OFFLINE)]
    began = time.perf_counter()
    await served.start()
    served.figures["crash, last answer"] = await served.wait(numbers) - began
