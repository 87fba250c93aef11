"""Keeping progress within a platform's rates, so that answers never queue behind it."""

import time
from collections import defaultdict, deque

from tagmate.core.chat import Channel
from tagmate.core.platform import Call, Platform

# The rest of the edits is kept for turning drafts into answers.
_SHARE: dict[Call, float] = {"edit": 0.6, "stream_append": 0.9}


class Pace:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._made: dict[Call, deque[float]] = defaultdict(deque)
        self._paused: dict[Call, float] = {}
        self._last_send: dict[str, float] = {}
        self._in_group: dict[str, deque[float]] = defaultdict(deque)
        self._chat_paused: dict[str, float] = {}

    def has_room(self, channel: Channel) -> bool:
        """Progress has a quarter of a group's budget at once, then slows, and leaves a quarter."""
        now, rate = time.monotonic(), self._platform.limits.per_group_minute
        if now < self._chat_paused.get(channel.id, 0):
            return False
        if not (made := _last_minute(self._in_group.get(channel.id, deque()))):
            return True
        return len(made) < rate / 4 or (len(made) < rate * 3 / 4 and now - made[-1] >= 120 / rate)

    def used(self, channel: Channel) -> None:
        if self._platform.limits.per_group_minute and channel.kind != "dm":
            _last_minute(self._in_group[channel.id]).append(time.monotonic())

    def spare(self, call: Call) -> bool:
        """Take a call that could be left out, if there is room for it."""
        now, made = time.monotonic(), self._recent(call)
        rate = self._platform.limits.per_minute.get(call)
        if now < self._paused.get(call, 0) or (rate and len(made) >= rate * _SHARE.get(call, 1)):
            return False
        made.append(now)
        return True

    def spare_draft(self, channel_id: str) -> bool:
        """A draft is a post now and an edit later."""
        gap = 60 / rate if (rate := self._platform.limits.per_minute.get("send")) else 0
        if time.monotonic() - self._last_send.get(channel_id, -gap) < gap or not self.spare("edit"):
            return False
        self.sent(channel_id)
        return True

    def spent(self, call: Call) -> None:
        self._recent(call).append(time.monotonic())

    def sent(self, channel_id: str) -> None:
        self._last_send[channel_id] = time.monotonic()

    def pause(self, call: Call, seconds: float, channel: Channel | None = None) -> None:
        """Where each chat has a budget of its own, the others go on."""
        if channel and self._platform.limits.per_group_minute:
            self._chat_paused[channel.id] = time.monotonic() + seconds
        else:
            self._paused[call] = time.monotonic() + seconds

    def _recent(self, call: Call) -> deque[float]:
        return _last_minute(self._made[call])


def _last_minute(made: deque[float]) -> deque[float]:
    minute_ago = time.monotonic() - 60
    while made and made[0] < minute_ago:
        made.popleft()
    return made
