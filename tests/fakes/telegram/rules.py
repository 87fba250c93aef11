"""What Telegram refuses, beyond the shapes in its schema."""

import math
import re
import time
from collections import defaultdict, deque

ENTITIES = {"bold", "italic", "strikethrough", "code", "pre", "blockquote", "text_link"}
REACTIONS = {"👍", "👎", "❤", "🔥", "🎉", "👌", "👀", "🤔"}  # Some of its fixed set.


class Refusal(Exception):
    def __init__(self, description, status=400, **parameters):
        super().__init__(description)
        self.status, self.parameters = status, parameters


class Malformed(Refusal):
    """The bot's own fault, whatever the state of the chat."""


def need(condition, description):
    if not condition:
        raise Malformed(f"Bad Request: {description}")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def check_text(text, entities):
    need(text.strip(), "message text is empty")
    need(units(text) <= 4096, "message is too long")
    need(len(entities) <= 100, "ENTITIES_TOO_LONG")
    wide, spans = text.encode("utf-16-le"), []
    for entity in entities:
        kind, start, end = entity["type"], entity["offset"], entity["offset"] + entity["length"]
        need(kind in ENTITIES, "can't parse entities: unsupported type")
        need(0 <= start < end <= units(text), "can't parse entities: outside the text")
        halves = (wide[at * 2 + 1] for at in (start, end) if at * 2 < len(wide))
        need(not any(0xDC <= high <= 0xDF for high in halves), "entity cuts a UTF-16 symbol")
        if kind == "text_link":
            need(re.fullmatch(r"https?://\S+|tg://user\?id=\d+", entity["url"]), "wrong HTTP URL")
        for other, low, high in spans:
            if max(low, start) < min(high, end):
                nested = low <= start and end <= high
                need(nested and other != kind, "can't parse entities: they overlap")
        spans.append((kind, start, end))


def check_keyboard(markup):
    rows = markup["inline_keyboard"]
    need(sum(map(len, rows)) <= 100 and all(len(row) <= 8 for row in rows), "too many buttons")
    for key in (key for row in rows for key in row):
        need(key["text"] and 1 <= len(key["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
        need(key.get("style") in (None, "primary", "success", "danger"), "invalid button style")


class Rates:
    """Posts and edits: 30 a second, 20 a minute in a group, and about 1 a second in a chat."""

    def __init__(self, time_scale):
        self.time_scale = time_scale
        self._made = defaultdict(deque)

    def take(self, chat):
        limits = [("all", 30, 1), (("chat", chat), 5, 5)] + [(chat, 20, 60)] * (chat < 0)
        now = time.monotonic()
        for key, most, seconds in limits:
            made = self._made[key]
            while made and made[0] <= now - seconds * self.time_scale:
                made.popleft()
            if len(made) >= most:
                wait = math.ceil(seconds - (now - made[0]) / self.time_scale)
                raise too_many(wait if self.time_scale == 1 else wait * self.time_scale)
        for key, _, _ in limits:
            self._made[key].append(now)


def too_many(wait):
    return Refusal(f"Too Many Requests: retry after {wait}", 429, retry_after=wait)
