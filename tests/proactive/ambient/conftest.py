import json
import time

import pytest
import time_machine

from tests.fakes.slack import GENERAL
from tests.proactive.ambient.clock import pass_time, settle
from tests.proactive.ambient.threads import START
from tests.proactive.ambient.world import eager


class Room:
    """#general on the fake Slack, from 09:00 UTC on a Monday, with ambient mode on."""

    def __init__(self, team, clock):
        self.team, self.slack, self.model, self.clock = team, team.slack, team.model, clock

    def set_up(self, table="", mode="on"):
        text = f'[memory]\ncurate = false\n[ambient]\nmode = "{mode}"\n{table}\n'
        self.team.write(GENERAL, "tools.toml", text)

    async def say(self, *args, **more):
        ts = await self.team.say(*args, **more)
        await settle(self.team.app.services)
        return ts

    async def wait(self, seconds):
        await self.team.idle()
        await pass_time(self.team.app.services, self.clock, time.time() + seconds)

    def choose(self, action, text="", **more):
        """Script the model's next choice."""
        choice = {"n": 1, "action": action, "text": text, "reason": "It seemed right."} | more
        self.model.script.append(json.dumps({"choices": [choice]}))

    @property
    def posts(self):
        return [(post.thread, post.text) for post in self.slack.replies(GENERAL)]

    @property
    def decided(self):
        rows = self.team.rows("SELECT action, reason FROM ambient_decisions ORDER BY id")
        return [(row["action"], row["reason"]) for row in rows]


@pytest.fixture
async def room(team):
    with time_machine.travel(START) as clock:
        room = Room(team, clock)
        room.set_up()
        team.model.respond = eager
        await team.start()
        yield room
        assert not team.app.services.registry.failures
