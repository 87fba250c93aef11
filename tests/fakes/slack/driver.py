"""The fake Slack, as the contract and the benchmarks drive it."""

import re

from tagmate.testing.driver import Seen
from tests.fakes.driver import FakeDriver
from tests.fakes.slack import ADMIN, ALICE, BOB, DM, FakeSlack

PEOPLE = {"alice": ALICE, "bob": BOB, "admin": ADMIN}
NAMES = {id: name for name, id in PEOPLE.items()}
MALFORMED = ("invalid_blocks", "invalid_chunks", "invalid_metadata", "msg_")


class SlackDriver(FakeDriver):
    name = "slack"
    lacks = frozenset({"strangers"})

    def __init__(self, time_scale=0.02, **options):
        self.slack = FakeSlack(time_scale=time_scale, **options)
        super().__init__(self.slack)

    @property
    def connected(self):
        return self.slack.connected

    @property
    def violations(self):
        failed = (call for call in self.slack.calls if call.error)
        return [f"{c.method}: {c.error}" for c in failed if c.error.startswith(MALFORMED)]

    async def new_chat(self, kind):
        return DM if kind == "dm" else self.slack.add_channel(f"team{len(self.slack.channels)}")

    async def say(self, chat, who, text, *, mention=False, after=None, files=None):
        post = self.slack.mention if mention else self.slack.say
        return await post(chat, PEOPLE[who], text, after and after.under, files)

    async def edit(self, chat, message_id, text):
        await self.slack.edit(chat, message_id, text)

    async def delete(self, chat, message_id):
        await self.slack.delete(chat, message_id)

    async def click(self, who, seen, label):
        await self.slack.click(PEOPLE[who], seen.raw, label)

    async def thumb_up(self, who, seen):
        await self.slack.react(seen.chat, seen.id, PEOPLE[who], "+1")

    def seen(self, chat):
        notes = [note for note in self.slack.ephemerals() if note.channel == chat]
        return [_seen(s) for s in sorted(self.slack.replies(chat) + notes, key=lambda s: s.ts)]

    def trouble(self, how):
        fault = {"limited": 429, "lost": "drop", "hung": "hang"}[how]
        self.slack.fail("chat.postMessage", fault, after=how != "limited")


def _seen(shown):
    text = re.sub(r"(?m)^[|: -]+$", "", shown.text)  # Slack draws a table's rule as a line.
    return Seen(
        shown.channel,
        shown.ts,
        "\n".join(filter(None, (*shown.steps, text, shown.footer))),
        shown.thread,
        shown.buttons,
        shown.files,
        pings_all=bool(re.search("<!(channel|here|everyone|subteam)", str(shown.raw))),
        only_for=NAMES.get(shown.only_for),
        raw=shown,
    )


DRIVER = SlackDriver
