"""Many channels on a simulated platform, with an injected clock and a model that always speaks."""

import asyncio
import contextlib
import itertools
import json
import re
import shutil
import sqlite3
import time
from dataclasses import replace
from typing import NamedTuple

import time_machine

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.core.chat import Channel, Message, Person, Place, Role
from tagmate.platforms.local.platform import Local
from tagmate.runtime.timers import ring_due
from tests.fakes.model import FakeModel, Reply, text_of
from tests.proactive.ambient.clock import next_timer, settle


class Sent(NamedTuple):
    at: float
    channel: str
    thread: str
    text: str
    key: str


class Chat(Local):
    """Unlike the local platform, it shows a message twice if it is sent twice."""

    name = "sim"

    def __init__(self, home, sent, threads):
        super().__init__(home)
        self.sent, self.limits = sent, replace(self.limits, threads=threads)

    async def send(self, place, post, key):
        self.sent.append(Sent(time.time(), place.channel.id, place.thread, post.text, key))
        await asyncio.sleep(0.005)  # A kill can come between a post and the news of it.
        return key

    async def find_sent(self, place, key, since):
        return key if any(post.key == key for post in self.sent) else None


def eager(body):
    """The worst case for the limits: it speaks up about everything that it is shown."""
    if "tools" in body:  # Someone followed up on a reply, so this is not unprompted.
        return Reply(calls=[("stay_silent", {})])
    prompt = text_of(body)
    action = "nudge" if "\nnudge:" in prompt else "reply"
    shown = re.findall(r"^(\d+)\. \[.*?>: (.*)", prompt, re.MULTILINE)
    choices = [{"n": int(n), "action": action, "text": f"About: {said[:200]}"} for n, said in shown]
    return json.dumps({"choices": choices})


class World:
    def __init__(self, home, model, clock, threads):
        self.home, self.model, self.clock, self._threads = home, model, clock, threads
        self.sent = []
        self.kills = 0
        self.kill_after = lambda: None  # Seconds into a burst of work, or None to let it finish.
        self._stack = contextlib.AsyncExitStack()
        self._ids = itertools.count(1)
        self.settings = load_settings(
            environ={
                "DATA_DIR": str(home),
                "LLM_MODEL": "openai/gpt-4o",
                "OPENAI_BASE_URL": model.url,
                "OPENAI_API_KEY": "sk-test-simulated",
                "TAGMATE_DRAIN_SECONDS": "0.001",
                "TAGMATE_EMBEDDINGS": "off",
            }
        )

    async def start(self):
        self._chat = Chat(self.home, self.sent, self._threads)
        plugins = [lambda registry: registry.add_platform(self._chat)]
        serving = running(self.settings, serving=True, plugins=plugins)
        self.app = await self._stack.enter_async_context(serving)

    async def stop(self):
        await self._stack.aclose()

    async def kill(self):
        """As after SIGKILL, only what was committed and posted by this instant is left."""
        self._chat.sent = []
        database, copy = self.settings.database, self.home / "at-the-kill.db"
        with _opened(database) as live, _opened(copy) as kept:
            live.backup(kept)
        await self.stop()
        for leftover in database.parent.glob(f"{database.name}*"):
            leftover.unlink()
        shutil.move(copy, database)
        self.kills += 1
        await self.start()

    def set_up(self, channel, table='mode = "on"', curate=False):
        """Memory's curation reads chat whether or not ambient mode is on, so it is left out."""
        folder = self.settings.channels_dir / f"sim-{channel}"
        folder.mkdir(parents=True, exist_ok=True)
        memory = f"[memory]\ncurate = {json.dumps(curate)}\n"
        (folder / "tools.toml").write_text(f"{memory}[ambient]\n{table}\n")

    async def say(self, channel, who, text, thread=None):
        """Returns the message's id."""
        key = f"m{next(self._ids)}"
        thread = thread or (key if self._threads else "")
        place = Place(Channel("sim", "", channel, channel, "public"), thread)
        author = Person(who, who, Role.MEMBER)
        await self.app.intake.receive(Message(place, key, author, text, time.time()))
        return key

    async def go_to(self, until):
        await settle(self.app.services)
        while (at := await next_timer(self.app.services, until)) is not None:
            self.clock.move_to(at + 0.001)
            ringing = asyncio.create_task(ring_due(self.app.services, time.time()))
            if (delay := self.kill_after()) is None:
                await ringing
            else:
                await asyncio.sleep(delay)
                ringing.cancel()
                await self.kill()
            await settle(self.app.services)
        self.clock.move_to(max(until, time.time()))

    def rows(self, sql):
        with _opened(self.settings.database) as database:
            return database.execute(sql).fetchall()


def _opened(path):
    return contextlib.closing(sqlite3.connect(path, timeout=10))


@contextlib.asynccontextmanager
async def simulated(home, start, threads=True):
    with time_machine.travel(start, tick=False) as clock:
        async with FakeModel() as model:
            model.respond = eager
            world = World(home, model, clock, threads)
            await world.start()
            try:
                yield world
            finally:
                await world.stop()
