"""A server that holds 10,000 schedules, and a simulated month through random kills."""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path
from zoneinfo import ZoneInfo

import structlog

from bench.report import Row, Target
from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.core.chat import Channel, Person, Role
from tagmate.proactive.schedules import changes
from tagmate.proactive.schedules.changes import Plan
from tagmate.runtime.context import Scope
from tagmate.store.channels import save_channel
from tests.fakes.model import FakeModel
from tests.fakes.slack import ALICE, TEAM, FakeSlack
from tests.harness import Team
from tests.proactive.schedules.month import simulate

SCHEDULES, CHANNELS = 10_000, 200
IDLE_SECONDS = 35  # Takes in the server's half-minute chores.
ALONE = 20
UTC = ZoneInfo("UTC")


async def measure(team: Team) -> list[Row]:
    async with running(load_settings(environ=team.env), serving=False) as app:
        scopes = []
        for n in range(CHANNELS):
            channel = Channel("slack", TEAM, team.slack.add_channel(f"t{n}"), f"t{n}", "public")
            channel_id = await app.services.db.write(save_channel, channel)
            alice = Person(ALICE, "Alice", Role.MEMBER)
            scopes.append(Scope(app.services, channel_id, channel, alice))
        await _fill(scopes)
        await team.spawn()
        await team.ask("warm up")
        await asyncio.sleep(5)
        began, used = time.monotonic(), _cpu(team.process.pid)
        await asyncio.sleep(IDLE_SECONDS)
        idle = (_cpu(team.process.pid) - used) / (time.monotonic() - began) * 100
        start = time.time() + 2
        alone = await _lateness(team, scopes, [start + n * 0.73 for n in range(ALONE)])
        together = await _lateness(team, scopes, [time.time() + 5] * CHANNELS)
    return [
        Row(f"{SCHEDULES:,} schedules: idle CPU", idle, "%", Target(0.5)),
        Row(f"due until the model is asked: worst of {ALONE}", max(alone), "s", Target(1)),
        Row(f"the same, last of {CHANNELS} due at once", max(together), "s"),
    ]


async def _fill(scopes: list[Scope]) -> None:
    """Daily ones, at any time of day but the coming hour or so."""
    rng, hour = random.Random(0), time.gmtime().tm_hour
    for _ in range(SCHEDULES // len(scopes)):
        crons = (f"{rng.randrange(60)} {(hour + rng.randrange(2, 24)) % 24} * * *" for _ in scopes)
        plans = (Plan("Post the digest", cron, UTC) for cron in crons)
        await asyncio.gather(*map(changes.create, scopes, plans))


async def _lateness(team: Team, scopes: list[Scope], times: list[float]) -> list[float]:
    late: list[float] = []

    def respond(body: dict) -> str:
        _, found, due = str(body["messages"][-1]["content"]).rpartition("DUE ")
        if found:
            late.append(time.time() - float(due.split()[0]))
        return "Done."

    team.model.respond = respond
    await asyncio.gather(*map(changes.create, scopes, (Plan(f"DUE {at}", at, UTC) for at in times)))
    await team.until(lambda: len(late) == len(times), 120)
    await team.idle()
    return late


def _cpu(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # The kernel's clock of that process's CPU time.


async def month(home: Path) -> list[Row]:
    found, none = await simulate(home, CHANNELS, sparseness=1, kills=100), Target(0)
    return [
        Row("a month with 100 kills: slots", found.expected.total()),
        Row("runs caught by a kill", found.interrupted),
        Row("slots missed", (found.expected - found.posted).total(), "", none),
        Row("posts repeated or mistimed", (found.posted - found.expected).total(), "", none),
        Row("model calls without a slot", found.idle_calls, "", none),
    ]


def run(options: argparse.Namespace) -> list[Row]:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))

    async def main(home: Path) -> list[Row]:
        async with FakeSlack(time_scale=0.001) as slack, FakeModel() as model:
            team = Team(slack, model, home)
            try:
                return await measure(team)
            finally:
                await team.stop()

    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as other:
        return [*asyncio.run(main(Path(home))), *asyncio.run(month(Path(other)))]
