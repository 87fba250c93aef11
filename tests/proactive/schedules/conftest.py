from datetime import datetime

import pytest
import time_machine

from tagmate.runtime.timers import ring_due
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL


class Clock:
    """The team's wall clock, which starts on Monday 4 January 2027 at 08:00 UTC."""

    def __init__(self, team, traveller):
        self._team, self._traveller = team, traveller

    def set(self, utc):
        self._traveller.move_to(datetime.fromisoformat(f"2027-{utc}Z").timestamp())

    async def reach(self, utc):
        """Move to "MM-DD HH:MM", and let whatever is due happen. Returns what was then posted."""
        before = {shown.ts for shown in self._shown()}
        self.set(utc)
        await ring_due(self._team.app.services, datetime.now().astimezone().timestamp())
        await self._team.idle()
        return [shown for shown in self._shown() if shown.ts not in before]

    def _shown(self):
        slack = self._team.slack
        return [shown for channel in slack.channels for shown in slack.replies(channel)]


@pytest.fixture
def clock(team):
    team.env["TAGMATE_MODEL_ATTEMPTS"] = "1"
    team.write("default", "tools.toml", "[memory]\ncurate = false")  # It would use up scripts.
    with time_machine.travel(datetime.fromisoformat("2027-01-04 08:00Z").timestamp()) as traveller:
        yield Clock(team, traveller)


@pytest.fixture
def schedule(team, clock):
    """Ask for a schedule, and return the reply."""

    async def schedule(user=ALICE, channel=GENERAL, **arguments):
        call = "schedule_task", {"instruction": "Post the digest"} | arguments
        team.model.script += [Reply(calls=[call]), "Scheduled."]
        await team.slack.mention(channel, user, "set this up")
        await team.idle()
        return team.slack.replies(channel)[-1]

    return schedule
