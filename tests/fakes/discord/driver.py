"""The fake Discord, as the contract and the benchmarks drive it. A group is a server's channel."""

import re

from tagmate.testing.driver import Seen
from tests.fakes.discord import ADMIN, ALICE, BOB, BOT, FakeDiscord
from tests.fakes.discord.rules import limited
from tests.fakes.discord.world import NAMES, buttons
from tests.fakes.driver import FakeDriver

PEOPLE = {"alice": ALICE, "bob": BOB, "admin": ADMIN}


class DiscordDriver(FakeDriver):
    name = "discord"
    lacks = frozenset()

    def __init__(self, time_scale=0.02):
        self.discord = FakeDiscord(time_scale)
        super().__init__(self.discord)

    @property
    def connected(self):
        return self.discord.gateway.connected

    async def new_chat(self, kind):
        if kind == "dm":
            return self.discord.direct_chat().id
        server = await self.discord.add_server(f"Team {len(self.discord.servers)}")
        return (await self.discord.add_room(server, "general")).id

    async def say(self, chat, who, text, *, mention=False, after=None, files=None):
        room = self.discord.rooms[after.raw["channel_id"] if after else chat]
        text = f"<@{BOT}> {text}" if mention and room.server else text
        return await self.discord.say(room, PEOPLE[who], text, files=files)

    async def edit(self, chat, message_id, text):
        await self.discord.edit(self.discord.rooms[chat], message_id, text)

    async def delete(self, chat, message_id):
        await self.discord.delete(self.discord.rooms[chat], message_id)

    async def click(self, who, seen, label):
        await self.discord.click(PEOPLE[who], seen.raw, label)

    async def thumb_up(self, who, seen):
        room = self.discord.rooms[seen.raw["channel_id"]]
        await self.discord.react(room, seen.id, PEOPLE[who], "👍🏽")

    def seen(self, chat):
        home = self.discord.rooms[chat]
        written = self.discord.written.get((home.server or home).id, {}).values()
        return [
            self._seen(chat, room, raw)
            for room, raw in written
            if home in (room, room.parent) and (raw["id"] in room.messages or raw["flags"] & 64)
        ]

    def trouble(self, how):
        fault = {"limited": limited(0.05), "lost": "drop", "hung": "hang"}[how]
        self.discord.fail("POST /messages", fault, after=how != "limited")

    def _seen(self, chat, room, raw):
        effects = self.discord.effects[raw["id"]]
        text = re.sub("<@([0-9]+)>", lambda tag: f"@{NAMES.get(tag[1])}", raw["content"])
        text = re.sub("(?m)^-# | ?[\u2061-\u2064]+$", "", text)
        return Seen(
            chat,
            raw["id"],
            text,
            room.id if room.parent else raw.get("message_reference", {}).get("message_id", ""),
            [button["label"] for button in buttons(raw)],
            {item["filename"]: self.discord.files[item["id"]] for item in raw["attachments"]},
            pings_all=effects["pings_all"],
            only_for=NAMES.get(effects.get("only_for"), "").lower() or None,
            raw=raw,
        )


DRIVER = DiscordDriver
