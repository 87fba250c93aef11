"""A simulated month of schedules in a server that is killed at random.

    python -m tests.proactive.schedules.month HOME MODEL_URL CHANNELS SPARSENESS KILLS

Each life of the server is a fork, which saves the imports and ends in a real SIGKILL. It has an
injected clock, and a chat platform that writes every post to a file and drops no duplicate.
"""

import asyncio
import gc
import json
import mmap
import os
import random
import signal
import sqlite3
import sys
import threading
import time
from bisect import bisect_left
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import time_machine
from sqlalchemy import text

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.core.chat import Channel, Person, Role
from tagmate.platforms.local.platform import Local
from tagmate.proactive.schedules import changes
from tagmate.proactive.schedules.changes import Plan
from tagmate.runtime.context import Scope
from tagmate.runtime.timers import ring_due
from tagmate.store.channels import save_channel
from tests.fakes.model import FakeModel, text_of

# Berlin's clocks go forward on 28 March and Sydney's go back on 4 April, both across 02:30.
FIRST, DAYS, STEP = date(2027, 3, 10), 30, 1800
START = datetime.fromisoformat(f"{FIRST} 00:00Z").timestamp()
END = START + DAYS * 86400
OUTAGES = [(START + 8.2 * 86400, START + 10.7 * 86400), (START + 22 * 86400, START + 22.3 * 86400)]
TICKS = [
    at
    for at in range(int(START) + STEP, int(END) + 1, STEP)
    if not any(a < at < b for a, b in OUTAGES)
]
ZONES = "Europe/Berlin", "Australia/Sydney", "America/New_York", "Asia/Kolkata", "UTC"
MODEL = "openai/gpt-4o"
_BUSY = text(
    "SELECT 1 FROM runs WHERE state IN ('queued', 'running') "
    "UNION SELECT 1 FROM outbox WHERE body IS NOT NULL AND error IS NULL"
)


@dataclass(frozen=True)
class Job:
    channel: int
    zone: ZoneInfo
    hour: int
    every: str  # "day", "sunday" or "once".

    @property
    def when(self):
        if self.every == "once":
            return self.slots()[0]
        return f"30 {self.hour} * * {'*' if self.every == 'day' else 'sun'}"

    def slots(self):
        """Worked out without the cron library."""
        days = [FIRST + timedelta(n) for n in range(-1, DAYS + 2)]
        found = [self._slot(day) for day in days if self.every != "sunday" or day.weekday() == 6]
        found = [slot for slot in found if START < slot <= END]
        return [found[self.channel % len(found)]] if self.every == "once" else found

    def _slot(self, day):
        wall = datetime(day.year, day.month, day.day, self.hour, 30, tzinfo=self.zone)
        skipped = datetime.fromtimestamp(wall.timestamp(), self.zone).hour != self.hour
        return wall.timestamp() - 1800 * skipped  # The gap ends at 03:00.


def jobs(channels, sparseness):
    """One channel in ten has none. With a sparseness of 1, all the others have a daily one."""
    for n in filter(lambda n: n % 10 != 9, range(channels)):
        kinds = {"day": n % sparseness == 0, "sunday": n % 12 == 1, "once": n % 2 == 0}
        for every in [kind for kind, wanted in kinds.items() if wanted] or ["once"]:
            yield Job(n, ZoneInfo(ZONES[n % 5]), 9 if n % 7 == 6 else 2, every)


class Ledger(Local):
    name = "ledger"

    def __init__(self, home):
        super().__init__(home)
        self._path = home / "posts"

    async def person(self, channel, person_id):
        return Person(person_id, "Ana", Role.MEMBER)

    async def send(self, place, post, key):
        with self._path.open("a") as file:
            file.write(json.dumps([key, place.channel.id, post.text, time.time()]) + "\n")
        await asyncio.sleep(0.002)  # A kill in here leaves it unknown whether the post arrived.
        return key

    async def find_sent(self, place, key, since):
        return key if key in self._path.read_text() else None


def serving(home, model_url):
    def ledger(registry):
        registry.add_platform(Ledger(home))

    env = {"DATA_DIR": str(home / "data"), "TAGMATE_EMBEDDINGS": "off"}
    env |= {"LLM_MODEL": MODEL, "OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none"}
    return running(load_settings(environ=env), serving=True, plugins=[ledger])


async def set_up(server, channels, found):
    with time_machine.travel(START, tick=False):
        async with server as app:
            scopes, ana = [], Person("ana", "Ana", Role.MEMBER)
            for n in range(channels):
                channel = Channel("ledger", "", str(n), f"team{n}", "public")
                channel_id = await app.services.db.write(save_channel, channel)
                scopes.append(Scope(app.services, channel_id, channel, ana))
            for number, job in enumerate(found):
                await changes.create(scopes[job.channel], Plan(f"JOB-{number}", job.when, job.zone))
            await app.services.models.get(MODEL)


async def live(server, reached, doom, seconds):
    """From the tick in `reached`, which outlasts the process, until `seconds` into tick `doom`."""
    killer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL))
    with time_machine.travel(TICKS[reached[0]], tick=False) as clock:
        async with server as app:
            for index in range(reached[0], len(TICKS)):
                reached[0] = index
                clock.move_to(TICKS[index])
                if index == doom:
                    killer.start()
                await ring_due(app.services, TICKS[index])
                while await app.services.db.read(lambda tx: tx.one(_BUSY)):
                    await asyncio.sleep(0.01)
                if index == doom:
                    killer.join()


def main(home, model_url, channels, sparseness, kills):
    home, channels, rng = Path(home), int(channels), random.Random(0)
    (home / "posts").touch()
    found = list(jobs(channels, int(sparseness)))
    asyncio.run(set_up(serving(home, model_url), channels, found))
    gc.freeze()
    reached = memoryview(mmap.mmap(-1, 8)).cast("q")
    busy = [bisect_left(TICKS, slot) for job in found for slot in job.slots()]
    for doom in [*sorted(rng.choices(busy, k=int(kills))), None]:
        seconds = rng.random() ** 2 * (0.1 + 0.02 * busy.count(doom))  # About as long as the work.
        if not (pid := os.fork()):
            asyncio.run(live(serving(home, model_url), reached, doom, seconds))
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status == (0 if doom is None else -signal.SIGKILL)


@dataclass(frozen=True)
class Outcome:
    interrupted: int  # Runs that a kill caught at work.
    expected: Counter  # Of (channel, text, time).
    posted: Counter
    idle_calls: int  # Model requests that no slot accounts for.


async def simulate(home, channels, sparseness, kills):
    async with FakeModel() as model:
        model.respond = lambda body: text_of(body).split()[-1]  # The job's instruction.
        arguments = map(str, (home, model.url, channels, sparseness, kills))
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", __name__, *arguments),
            cwd=Path(__file__).parents[3],
            env={"HOME": str(home)},
            start_new_session=True,
        )
        try:
            assert await process.wait() == 0
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    # Slots that an outage covers are made up for once, as it ends.
    expected = {
        (str(job.channel), f"JOB-{number}", TICKS[bisect_left(TICKS, slot)])
        for number, job in enumerate(jobs(channels, sparseness))
        for slot in job.slots()
    }
    posts = (json.loads(line)[1:] for line in (home / "posts").read_text().splitlines())
    with closing(sqlite3.connect(home / "data/tagmate.db")) as db:
        fired = "SELECT run_id FROM audit WHERE action = 'schedule_fired'"
        [[idle]] = db.execute(f"SELECT count(*) FROM usage WHERE run_id NOT IN ({fired})")
        [[interrupted]] = db.execute("SELECT count(*) FROM runs WHERE restarts")
    return Outcome(interrupted, Counter(expected), Counter(map(tuple, posts)), idle)


if __name__ == "__main__":
    main(*sys.argv[1:])
