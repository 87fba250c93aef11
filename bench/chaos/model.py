"""A model that does what each request names, misbehaves on cue, and keeps its own books."""

import asyncio
import json
import random
import re
from collections import Counter
from dataclasses import replace

from tests.fakes.model import FakeModel, Reply, text_of

CANARY = re.compile(r"canary[0-9]+x")
TROUBLES = ("429", "500", "stall", "cut", "error", "unfinished", "garbled", "empty")
_ASKED = re.compile(r"REQ-([0-9]+) (\w+)")
_DUE = re.compile(r"DUE-([0-9]+)")
_GARBAGE = (b'data: {"choices": [{"del\n\n', b"data: \xff\xfe\n\n", b'data: {"choices": 7}\n\n')
# What each kind of request calls, and words that its result has if the call took effect.
_TOOLS = {
    "search": ("search_channel_history", "query", "parcel", ""),
    "remember": ("memory_append", "content", "Parcel {n} is for {canary}.", "Remembered"),
    "post": ("post_to_channel", "text", "POST-{n}. {canary}", "Posted"),
    "schedule": ("schedule_task", "instruction", "DUE-{n} {canary}", "Schedule"),
    "book": ("mcp__desk__book", "text", "BOOK-{n}", "book did"),
    "deny": ("mcp__desk__book", "text", "BOOK-{n}", "book did"),
    "die": ("mcp__desk__book", "text", "die BOOK-{n}", "book did"),
}


class Actor(FakeModel):
    """It makes each call once, whatever the result. So any repeat is Tagmate's."""

    def __init__(self, rng: random.Random) -> None:
        super().__init__()
        self.respond, self._rng = self._respond, rng
        self.troubles: list[str] = []  # For the next requests, one each.
        self.begun: set[int] = set()
        self.confirmed: set[int] = set()  # It was told that the request's call took effect.
        self.billed: Counter[str] = Counter()  # Tokens, by the canary of the channel.
        self.mixed: list[set[str]] = []  # The canaries of each prompt that had several.
        self.calls = 0

    def _respond(self, body: dict) -> Reply:
        for record in (self.requests, self.headers, self.paths):
            record.clear()
        self.calls += 1
        text = text_of(body)
        if len(canaries := set(CANARY.findall(text))) > 1:
            self.mixed.append(canaries)
        canary = " ".join(sorted(canaries))
        reply = self._act(body, canary) if body.get("tools") else Reply("{}")
        reply.usage = len(json.dumps(body)) // 4, 20
        reply = _troubled(reply, self.troubles.pop(0)) if self.troubles else reply
        if reply.status == 200:  # A provider may bill a broken stream in full.
            self.billed[canary] += sum(reply.usage)
        return reply

    def _act(self, body: dict, canary: str) -> Reply:
        messages = body["messages"]
        talk = text_of({"messages": [m for m in messages if m["role"] == "user"]})
        talk = talk.rpartition("# The current conversation")[2]
        delay = self._rng.choice((0, 0, 0, 0, 0, 0, 0.3, 2))  # The longest gets a draft.
        if due := _DUE.search(talk):
            return Reply(f"FIRED-{due[1]}. {canary}", delay=delay)
        if not (asked := _ASKED.findall(talk)):
            return Reply("That message is gone.")
        number, kind = int(asked[-1][0]), asked[-1][1]
        self.begun.add(number)
        if kind in _TOOLS:
            name, argument, value, success = _TOOLS[kind]
            results = [m["content"] for m in messages if m["role"] == "tool"]
            if not results:
                arguments = {argument: value.format(n=number, canary=canary)}
                arguments |= {"delay_seconds": 1 + number % 5} if kind == "schedule" else {}
                return Reply(calls=[(name, arguments)])
            if success in str(results[-1]):
                self.confirmed.add(number)
        if kind == "long":  # It is split on most platforms, and each part can be told apart.
            parts = (f"PART-{number}-{n}. {'word ' * 150}\n\n" for n in range(6))
            return Reply(f"{''.join(parts)}ANS-{number}. {canary}", delay=delay)
        return Reply(f"ANS-{number}. {canary}", delay=delay)

    async def _stream(self, request, reply, start, middle, end):
        if reply.finish == "garbled":
            middle, end = [*middle[:2], self._rng.choice(_GARBAGE)], b""
        return await super()._stream(request, reply, start, middle, end)


def _troubled(reply: Reply, how: str) -> Reply:
    half = {"text": reply.text[:3], "calls": []}
    changes = {
        "429": {"status": 429, "headers": {"Retry-After": "0.2"}},
        "500": {"status": 500},
        "stall": half | {"hold": asyncio.Event()},
        "cut": half | {"cut": True},
        "error": half
        | {"error_body": {"error": {"message": "Overloaded", "type": "server_error"}}},
        "unfinished": half | {"finish": ""},
        "garbled": half | {"finish": "garbled"},
        "empty": {"text": "", "calls": [], "finish": ""},
    }
    return replace(reply, **changes[how])
