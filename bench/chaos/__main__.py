"""Mixed work on all four platforms while the server is killed and everything around it fails."""

import argparse
import asyncio
import random
import time
from pathlib import Path

from bench.chaos import command, verdict
from bench.chaos.faults import Faults
from bench.chaos.forked import ForkedBot
from bench.chaos.people import People
from bench.chaos.stage import Stage, staged
from bench.report import Row, Target
from bench.slackrig.process import Bot

REQUESTS_A_CHAT = 100  # With more, they would only queue for the platforms' rate limits.
RATE = 40  # Requests a second, at most.
AHEAD = 25  # Requests that the model has yet to see, before people hold back.
HOLD_BACK_SECONDS = 0.25
CALM_SHARE = 0.05  # The last requests see no kill, which could hide what only a restart mends.


class Campaign:
    def __init__(self, stage: Stage, options: argparse.Namespace) -> None:
        self._stage, self._options = stage, options
        self._rng = random.Random(f"kills {options.seed}")
        self.people = People(stage, random.Random(f"people {options.seed}"))
        self.faults = Faults(stage, random.Random(f"faults {options.seed}"), options.faults)
        self.kills = 0
        self._start_seconds = 0.0  # How long the last start took.
        self._live: set[int] = set()  # Asked of the present process.

    async def play(self) -> None:
        options, began = self._options, time.monotonic()
        last = max(1, int(options.requests * (1 - CALM_SHARE)))
        # One in each equal stretch, at a random place in it.
        points = [(n + self._rng.random()) * last / options.kills for n in range(options.kills)]
        asked = self.people.requests
        while len(asked) < options.requests or points:
            if time.monotonic() > began + options.minutes * 60:
                break
            if points and len(asked) >= points[0]:
                points.pop(0)
                before = self.kills
                await self._kill(points)
                if self.kills // 10 > before // 10:
                    minutes = (time.monotonic() - began) / 60
                    print(
                        f"{minutes:5.1f} min: {len(asked)} requests, {self.kills} kills", flush=True
                    )
            else:
                await self._step()

    async def _step(self) -> None:
        if self._stage.server.exited:
            self._stage.crashes += 1
            await self._restart()
        self._live.add((await self.people.ask()).number)
        if self._rng.random() < self._options.fault_share:
            await self.faults.strike()
        self._live -= self._stage.model.begun
        if len(self._live) > AHEAD:
            self._live.remove(min(self._live))  # It may be deleted, at a cap, or not yet heard.
            await asyncio.sleep(HOLD_BACK_SECONDS)
        await asyncio.sleep(self._rng.expovariate(RATE))

    async def _kill(self, points: list[float]) -> None:
        """Now and then the next kill comes early, while the server starts and recovers."""
        await asyncio.sleep(self._rng.random() * 0.1)
        self.kills += 1
        early, share = self._rng.random() < 0.15, self._rng.random()
        if early and points:
            points.pop(0)
            self._stage.server.kill()
            self._stage.server.spawn()
            await asyncio.sleep(self._start_seconds * (0.5 + share / 2))
            self.kills += 1
        await self._restart()

    async def _restart(self) -> None:
        """People go on asking while it is down."""
        self._stage.server.kill()
        self.faults.free_disk()
        self._live.clear()
        await asyncio.sleep(0.05)  # For the fakes to notice.
        for _ in range(self._rng.randint(0, 4)):
            if len(self.people.requests) < self._options.requests:
                await self.people.ask()
        began = time.monotonic()
        self._stage.server.spawn()
        await self._stage.ready()
        self._start_seconds = time.monotonic() - began


async def run(options: argparse.Namespace, home: Path) -> command.Outcome:
    chats = max(4, options.requests // REQUESTS_A_CHAT // 4)
    cap = 10_000 + options.requests * 4  # About half of what is asked of those chats.
    began = time.monotonic()
    bot = Bot if options.cold else ForkedBot
    async with staged(home, options.seed, chats, cap, options.stall, bot) as stage:
        campaign = Campaign(stage, options)
        async with asyncio.TaskGroup() as group:
            watching = group.create_task(campaign.people.watch(0.3 + options.requests / 2000))
            await campaign.play()
            found = await verdict.settle(stage, campaign.people, options.patience)
            watching.cancel()
        asked, *rows = verdict.rows(stage, campaign.people, found)
        crashes = stage.crashes + stage.server.exited
    return [
        Row(asked.figure, asked.value, target=Target(options.requests, at_least=True)),
        Row("kills", campaign.kills, target=Target(options.kills, at_least=True)),
        *(Row(f"faults: {kind}", count) for kind, count in sorted(campaign.faults.struck.items())),
        *rows,
        Row("exits of its own", crashes, target=Target(0)),
        Row("time", time.monotonic() - began, "s"),
    ], found


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser, whole, real = command.parser("chaos", __doc__), command.at_least(0), command.at_least
    parser.add_argument("--requests", type=command.at_least(1), default=10_000)
    parser.add_argument("--kills", type=whole, default=200)
    parser.add_argument("--fault-share", type=real(0, float), default=0.1, help="faults a request")
    parser.add_argument("--minutes", type=real(0, float), default=60, help="stop asking after this")
    parser.add_argument("--stall", type=real(1, float), default=20, help="TAGMATE_IDLE_SECONDS")
    parser.add_argument(
        "--patience", type=real(1, float), default=120, help="seconds until what is owed is lost"
    )
    parser.add_argument("--cold", action="store_true", help="start a new Python each time")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    raise SystemExit(command.perform(run, parse()))
