"""People who ask, edit, delete and press buttons, and what each of them is owed."""

import asyncio
import random
import re
import time
from collections import defaultdict
from dataclasses import dataclass

from bench.chaos.stage import Chat, Stage
from tagmate.testing.driver import Seen
from tests.fakes import discord, slack
from tests.fakes.telegram import USERNAME

WEIGHTS = {
    "plain": 46,
    "follow": 8,  # In the thread of an earlier answer.
    "long": 3,
    "search": 6,
    "remember": 3,
    "post": 7,
    "schedule": 6,
    "edit": 6,
    "delete": 4,
    "capped": 3,
    "book": 5,
    "deny": 2,
    "die": 1,  # The MCP server writes, and exits without an answer.
}
AT_DESK = ("book", "deny", "die")
# An edit without the tag would withdraw the request. The fake Teams keeps it by itself.
_TAGS = {"slack": f"<@{slack.BOT}> ", "discord": f"<@{discord.BOT}> ", "telegram": f"@{USERNAME} "}
_RESUME = re.compile(r"schedules resume [0-9]+")  # In the notice of a schedule that failed.
PATIENCE = 4  # Seconds until someone presses a button again.


@dataclass(eq=False)
class Request:
    number: int
    kind: str
    chat: Chat
    id: str = ""

    @property
    def text(self) -> str:
        return f"REQ-{self.number} {self.kind} parcel {self.chat.canary}"


class People:
    def __init__(self, stage: Stage, rng: random.Random) -> None:
        self._stage, self._rng = stage, rng
        self.requests: list[Request] = []
        self.retries = 0
        self._changes: list[tuple[int, Request]] = []  # Each is due at that many requests.
        self._plain: dict[Chat, list[Request]] = defaultdict(list)
        self._pressed: dict[tuple[Chat, str, str], float] = {}
        self._kinds: list[str] = []

    async def ask(self) -> Request:
        """Kinds are dealt from a shuffled pack, and the first few are one of each."""
        rng, number = self._rng, len(self.requests) + 1
        if not self._kinds:
            self._kinds = [kind for kind, weight in WEIGHTS.items() for _ in range(weight)]
            rng.shuffle(self._kinds)
            self._kinds += [] if self.requests else WEIGHTS
        kind = self._kinds.pop()
        chat = rng.choice([chat for chat in self._stage.chats if _suits(chat, kind)])
        self.requests.append(request := Request(number, kind, chat))
        after = self._answer_to_follow(chat) if kind == "follow" else None
        if rng.random() < 0.2:
            await chat.driver.say(chat.id, "bob", f"A parcel came for {chat.canary}.")
        request.id = await chat.driver.say(
            chat.id, "alice", request.text, mention=True, after=after
        )
        if kind == "plain":
            self._plain[chat].append(request)
        if kind in ("edit", "delete"):
            self._changes.append((number + rng.choice((0, 1, 5, 30)), request))
        await self.change(number)
        return request

    async def change(self, until: float) -> None:
        due = [request for at, request in self._changes if at <= until]
        self._changes = [change for change in self._changes if change[0] > until]
        for request in due:
            chat = request.chat
            if request.kind == "edit":
                text = f"{_TAGS.get(chat.driver.name, '')}{request.text} (changed)"
                await chat.driver.edit(chat.id, request.id, text)
            else:
                await chat.driver.delete(chat.id, request.id)

    def _answer_to_follow(self, chat: Chat) -> Seen | None:
        if not self._plain[chat]:
            return None
        words = f"ANS-{self._plain[chat].pop(0).number}."
        answers = (s for s in chat.driver.seen(chat.id) if words in s.text and not s.buttons)
        return next(answers, None)

    async def watch(self, every: float) -> None:
        """Keep looking through the chats for buttons to press."""
        while True:
            for turn, chat in enumerate(self._stage.chats):
                await self._press(chat)
                if turn % 8 == 0:  # Approvals take two presses, and are what people wait for.
                    for desk in (chat for chat in self._stage.chats if chat.has_desk):
                        await self._press(desk)
                await asyncio.sleep(every / len(self._stage.chats))

    async def _press(self, chat: Chat) -> None:
        if not chat.driver.connected:
            return
        for seen in chat.driver.seen(chat.id):
            resume = _RESUME.search(seen.text)
            label = resume[0] if resume else self._choice(seen)
            key, now = (chat, seen.id, label), time.monotonic()
            if label and now > self._pressed.get(key, 0) + PATIENCE:
                self.retries += bool(resume or label == "Retry") and key not in self._pressed
                # Notices and private notes stay on show, so each is acted on once.
                self._pressed[key] = float("inf") if resume or seen.only_for else now
                if resume:
                    await chat.driver.say(chat.id, "alice", label, mention=True)
                else:
                    await chat.driver.click("alice", seen, label)

    def _choice(self, seen: Seen) -> str:
        if "Allow once" in seen.buttons:
            number = int(seen.text.partition("BOOK-")[2].partition('"')[0])
            return "Deny" if self.requests[number - 1].kind == "deny" else "Allow once"
        return "Retry" if "Retry" in seen.buttons else _review(seen)


def _review(seen: Seen) -> str:
    return next((label for label in seen.buttons if label.startswith("Review")), "")


def _suits(chat: Chat, kind: str) -> bool:
    return (bool(chat.cap), chat.has_desk) == (kind == "capped", kind in AT_DESK)
