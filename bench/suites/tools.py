"""What the gate and the sandbox cost, in a whole app between the tests' fake Slack and model.

The model calls a tool that only notes the time, before and after each call under test. So a
figure holds all that the app does between two tools, its commits to disk included.
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import structlog

from bench.report import Row, Target
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tests.fakes.model import FakeModel, Reply
from tests.fakes.slack import GENERAL, FakeSlack
from tests.harness import Team
from tests.tools.using import latest_results

STAMP = ("stamp", {})
PYTHON = ("run_python", {"code": "6 * 7"})
SHELL = ("run_shell", {"command": "echo 42"})
CALLS = 20  # In one request.


class Clock:
    def __init__(self, team: Team, repeats: int) -> None:
        self._team, self._repeats = team, repeats
        self._stamps: list[float] = []
        self._finished = asyncio.Event()

    def register(self, registry: Registry) -> None:
        @registry.tool()
        async def stamp(ctx: Context) -> str:
            """Notes the time."""
            self._stamps.append(time.perf_counter())
            if len(self._stamps) > CALLS:
                self._finished.set()
            return "42"

    async def gaps(self, *between: tuple[str, dict[str, str]], apart: bool = False) -> list[float]:
        """Milliseconds from stamp to stamp; none if a call failed. The first request warms up."""
        gaps: list[float] = []
        calls = [STAMP, *[*between, STAMP] * CALLS]
        replies = [Reply(calls=[call]) for call in calls] if apart else [Reply(calls=calls)]
        for _ in range(1 + (2 if between else 10) * self._repeats):
            self._stamps.clear()
            self._finished.clear()
            self._team.model.script += replies
            await self._team.slack.mention(GENERAL, self._team.slack.ALICE, "go")
            await self._finished.wait()  # `idle` would query the database while we measure.
            await self._team.idle()
            if latest_results(self._team) != ["42"] * len(calls):
                return []
            gaps += [(b - a) * 1000 for a, b in itertools.pairwise(self._stamps)]
        return gaps[CALLS:]


def rows(figure: str, gaps: list[float], target: Target | None = None) -> list[Row]:
    p50, p95 = (statistics.quantiles(gaps, n=20)[n] if gaps else None for n in (9, 18))
    return [Row(f"{figure}: p50", p50, "ms", target), Row(f"{figure}: p95", p95, "ms")]


async def measure(home: Path, repeats: int) -> list[Row]:
    async with FakeSlack() as slack, FakeModel() as model:
        team = Team(slack, model, home)
        clock = Clock(team, repeats)
        try:
            await team.start([clock.register], limits={})
            async with asyncio.timeout(300 * repeats):
                found = rows("gate, for each call", await clock.gaps(), Target(2))
                found += rows("a call and its model request", await clock.gaps(apart=True))
                kind = "bubblewrap" if "run_shell" in str(model.requests[0]["tools"]) else "Monty"
                found += rows(f"run_python in {kind}", await clock.gaps(PYTHON), Target(100))
                if kind == "bubblewrap":
                    found += rows("run_shell", await clock.gaps(SHELL))
                for number in range(1000):
                    team.write(GENERAL, f"workspace/{number % 10}/{number}.txt", "text")
                return found + rows("run_python beside 1,000 files", await clock.gaps(PYTHON))
        finally:
            await team.stop()


def run(options: argparse.Namespace) -> list[Row]:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    # /tmp is often in memory, where a commit costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        return asyncio.run(measure(Path(home), options.repeats))
