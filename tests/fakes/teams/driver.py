"""The fake Teams, as the contract and the benchmarks drive it."""

from tagmate.testing.driver import Seen
from tests.fakes.driver import FakeDriver
from tests.fakes.teams import ADMIN, ALICE, APP, BOB, FakeTeams

PEOPLE = {"alice": ALICE, "bob": BOB, "admin": ADMIN}


class TeamsDriver(FakeDriver):
    name = "teams"
    lacks = frozenset({"strangers"})

    def __init__(self, time_scale=0.02):
        self.teams = FakeTeams(time_scale, waits=False)
        super().__init__(self.teams)

    @property
    def connected(self):
        return self.teams.port.open

    async def new_chat(self, kind):
        return (self.teams.personal(ALICE) if kind == "dm" else self.teams.add_chat("channel")).id

    async def say(self, chat, who, text, *, mention=False, after=None, files=None):
        how = {"mention": mention, "thread": after.under if after else "", "files": files}
        return (await self.teams.say(self.teams.chats[chat], PEOPLE[who], text, **how)).id

    async def edit(self, chat, message_id, text):
        await self.teams.edit(*self._find(chat, message_id), text)

    async def delete(self, chat, message_id):
        await self.teams.delete(*self._find(chat, message_id))

    async def click(self, who, seen, label):
        await self.teams.click(self.teams.chats[seen.chat], PEOPLE[who], seen.raw, label)

    async def thumb_up(self, who, seen):
        await self.teams.react(self.teams.chats[seen.chat], PEOPLE[who], seen.raw, "like")

    def seen(self, chat):
        return [self._seen(chat, said) for said in self.teams.chats[chat].ours]

    def trouble(self, how):
        self.teams.fail("send", {"limited": 429, "lost": "drop", "hung": "hang"}[how])

    def _find(self, chat, message_id):
        return self.teams.chats[chat], self.teams.chats[chat].messages[message_id]

    def _seen(self, chat, said):
        uploads = (item for item in self.teams.items.values() if item.owner == APP)
        return Seen(
            chat,
            said.id,
            said.text,
            said.thread,
            said.buttons,
            {i.name: i.content for i in uploads if f'"{i.url}"' in said.activity.get("text", "")},
            pings_all=any(not who["id"].startswith("29:") for who in said.mentioned),
            only_for=said.only_for and said.only_for.lower(),
            raw=said,
        )


DRIVER = TeamsDriver
