"""The commands that work on the store, each as a whole process, on a store and a tenfold one."""

import argparse
import asyncio
import shlex
import tempfile
import time
from pathlib import Path

from bench.report import Row, Target
from bench.suites.console import LARGE, prepare_data
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Team

RUNS = 3000  # With ten messages each.
_HERE = f"-c {LARGE.folder}"
COMMANDS = (
    *("--help", "slack manifest", "migrate", "doctor", "ask hello", "console", "channels list"),
    *("usage", "usage --all", "logs", "logs 5", "audit", "audit head", "audit verify", "budget"),
    *(f"budget set max_usd_per_day 5 {_HERE}", f"search {_HERE} report", "sources", "mcp list"),
    *(f"memory {verb} {_HERE}" for verb in ("list", "add 'Lunch is at one'", "history", "undo")),
    *(f"skills {verb} {_HERE}" for verb in ("list", "show job-7", "archive job-7")),
    *(f"ambient {verb} {_HERE}" for verb in ("on", "status", "log")),
    *(f"schedules list {_HERE}", f"schedules pause 1 {_HERE}", f"webhooks list {_HERE}"),
    *("agents list", "agents links", "coding worktrees", "backup copy.tar.gz"),
    *("forget --person slack:U7 --dry-run", "forget --person slack:U7 --yes --compact"),
)


def run(options: argparse.Namespace) -> list[Row]:
    small, large = (asyncio.run(_measure(runs)) for runs in (RUNS, 10 * RUNS))
    return [
        Row(name, large[name], "ms", Target(200) if name == "--help" else None, {"a tenth": took})
        for name, took in small.items()
    ]


async def _measure(runs: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        async with FakeSlack() as slack, FakeModel() as model:
            team, times = Team(slack, model, Path(home)), {}
            await prepare_data(team, runs)
            await team.spawn()
            try:
                for command in COMMANDS:
                    began = time.perf_counter()
                    status, out, err = await team.cli(*shlex.split(command))
                    took = (time.perf_counter() - began) * 1000
                    if status:
                        raise RuntimeError(f"tagmate {command}: {err}{out}")
                    times[command.removesuffix(f" {_HERE}")] = took
            finally:
                await team.stop()
            return times
