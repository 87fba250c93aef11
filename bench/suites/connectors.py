"""What connectors cost a turn, in a whole app between the tests' fake Slack and model."""

import argparse
import asyncio
import json
import statistics
import time

from bench.in_process import measured
from bench.report import Row, Target
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL
from tests.harness import Team
from tests.tools.connectors.rig import Desk, connected, define


async def until_request(team: Team, *calls: tuple[str, dict[str, str]]) -> float:
    """Milliseconds from a mention to the model's last request."""
    asked = asyncio.Event()
    team.model.script = [Reply(calls=[call]) for call in calls]
    team.model.respond = lambda body: asked.set() or "Done."
    began = time.perf_counter()
    await team.slack.mention(GENERAL, ALICE, "go")
    await asked.wait()
    took = time.perf_counter() - began
    await team.idle()
    return took * 1000


async def measure(team: Team, turns: int) -> list[Row]:
    async def median(*calls: tuple[str, dict[str, str]]) -> float:
        return statistics.median([await until_request(team, *calls) for _ in range(turns)])

    desk, rows = Desk(team.home / "desk"), []
    for count in (0, 200, 2000):
        if count:
            define(team, desk.entry(count - 4))
            await connected(team)
        label = f"{count:,} MCP tools"
        rows.append(Row(f"{label}: mention to model", await median(), "ms"))
        size = len(json.dumps(team.model.requests[-1]["tools"])) / 1000
        rows.append(Row(f"{label}: schemas in the prompt", size, "kB"))
        if count:
            rows.append(Row(f"{label}: with one call", await median(("lookup", {})), "ms"))
    (desk.folder / "hang").touch()
    define(team, desk.entry())
    rows.append(Row("a hung server: first reply", await until_request(team), "ms", Target(4000)))
    return [*rows, Row("a hung server: later replies", await median(), "ms")]


def run(options: argparse.Namespace) -> list[Row]:
    return measured(measure, 15 * options.repeats)
