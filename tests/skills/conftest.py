import time

import pytest

from tagmate.runtime.timers import ring_due
from tagmate.runtime.tool import UNTRUSTED, Output
from tagmate.skills.text import Content, revised
from tests.fakes.model import Reply, text_of
from tests.fakes.slack import GENERAL


def tools(registry):
    @registry.tool(read_only=True)
    async def step(ctx, fails: bool = False, outside: bool = False):
        """One step of a job."""
        text = "no such table: errors_v1" if fails else "42 rows"
        return Output(text, failed=fails, marks=[UNTRUSTED] * outside)


class Desk:
    """A team whose model does jobs in steps, and whose background model writes what it is given."""

    def __init__(self, team):
        self.team = team
        self.saves = []  # What the background model saves next. It calls nothing once they run out.
        self.background = []  # The text of each request to it.
        self.prompt = ""  # The text of the latest request for an answer.
        self._calls = []
        team.model.respond = self._respond

    def _respond(self, body):
        if [tool["function"]["name"] for tool in body.get("tools", [])] == ["save_skill"]:
            self.background.append(text_of(body))
            save = self.saves.pop(0) if self.saves else None
            if callable(save):
                return save()
            return Reply(calls=[("save_skill", save)]) if save else "Nothing to keep."
        self.prompt, calls, self._calls = text_of(body), self._calls, []
        return Reply(calls=calls) if calls else "Done."

    async def job(self, text, steps=5, *, save=None, last=None, **where):
        """Ask for something that takes `steps` tool calls. Returns the last reply's text."""
        self._calls = [("step", {})] * (steps - 1) + [("step", last or {})] if steps else []
        self.saves += [save] if save else []
        self.reply = await self.team.ask(text, **where)
        return self.reply.text

    async def ask(self, text, **where):
        return await self.job(text, 0, **where)

    async def open(self, channel=GENERAL, **arguments):
        self._calls = [("open_skill", arguments)]
        await self.team.ask("hello", channel=channel)
        return self.team.results[-1]

    async def days_pass(self, days):
        await ring_due(self.team.app.services, time.time() + days * 86400)
        await self.team.idle()

    def file(self, name):
        return self.team.data_dir / "channels" / GENERAL / "skills" / f"{name}.md"

    def write(self, name, description, body, folder=GENERAL, learned=False, **fields):
        content = Content(description, body)
        fields |= {"digest": content.digest} if learned else {}
        return self.team.write(folder, f"skills/{name}.md", revised("", content, **fields))

    @property
    def changes(self):
        return [row["change"] for row in self.team.audit("skill")]


@pytest.fixture
async def desk(team):
    await team.start([tools])
    yield Desk(team)
    assert not [name for name in team.app.services.registry.failures if "skill" in name]
    assert not team.rows("SELECT result FROM runs WHERE result LIKE 'Something broke%'")
