"""The fake Telegram, as the contract and the benchmarks drive it."""

from tagmate.testing.driver import Seen
from tests.fakes.driver import FakeDriver
from tests.fakes.telegram import ADMIN, ALICE, BOB, USERNAME, FakeTelegram
from tests.fakes.telegram.world import entities_in, keys_of

PEOPLE = {"alice": ALICE, "bob": BOB, "admin": ADMIN}
NAMES = {id: name for name, id in PEOPLE.items()}


class TelegramDriver(FakeDriver):
    name = "telegram"
    lacks = frozenset({"deletions", "lookup"})

    def __init__(self, time_scale=0.02):
        self.telegram = FakeTelegram(time_scale)
        super().__init__(self.telegram)

    @property
    def connected(self):
        return self.telegram.connected

    async def new_chat(self, kind):
        return str(self.telegram.add_chat("private" if kind == "dm" else "supergroup"))

    async def say(self, chat, who, text, *, mention=False, after=None, files=None):
        text = f"@{USERNAME} {text}" if mention else text
        reply_to = after and int(after.id)
        return str(self.telegram.say(int(chat), PEOPLE[who], text, files, reply_to=reply_to))

    async def edit(self, chat, message_id, text):
        self.telegram.edit(int(chat), int(message_id), text)

    async def delete(self, chat, message_id):
        del self.telegram.chats[int(chat)].messages[int(message_id)]

    async def click(self, who, seen, label):
        self.telegram.click(PEOPLE[who], seen.raw, label)

    async def thumb_up(self, who, seen):
        self.telegram.react(int(seen.chat), int(seen.id), PEOPLE[who], ["👍"])

    def seen(self, chat):
        alerts = [
            Seen(chat, id, query["answer"], only_for=NAMES[query["user"]])
            for id, query in self.telegram.queries.items()
            if query["chat"] == int(chat) and query.get("answer")
        ]
        return [self._seen(chat, raw) for raw in self.telegram.chats[int(chat)].shown] + alerts

    def trouble(self, how):
        fault = {"limited": 429, "lost": "drop", "hung": "hang"}[how]
        self.telegram.fail("sendMessage", fault, after=how != "limited")

    def _seen(self, chat, raw):
        text, file = raw.get("text", ""), raw.get("document")
        return Seen(
            chat,
            str(raw["message_id"] or f"e{raw['ephemeral_message_id']}"),
            text,
            str(raw.get("message_thread_id", "")),
            [key["text"] for key in keys_of(raw)],
            {file["file_name"]: self.telegram.files[file["file_id"]]} if file else {},
            # There is no @everyone. The nearest thing is a list of @usernames.
            pings_all="@" in text and any(e["type"] == "mention" for e in entities_in(text)),
            only_for=NAMES.get(raw.get("receiver_user", {}).get("id")),
            raw=raw,
        )


DRIVER = TelegramDriver
