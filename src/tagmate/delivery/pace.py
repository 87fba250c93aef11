"""Keeping progress within a platform's rates, so that answers never queue behind it."""

import time
from collections import defaultdict, deque

from tagmate.core.platform import Call, Limits

# The rest of the edits is kept for turning drafts into answers.
_SHARE: dict[Call, float] = {"edit": 0.6, "stream_append": 0.9}


class Pace:
    def __init__(self, limits: Limits) -> None:
        self._rates = limits.per_minute
        self._made: dict[Call, deque[float]] = defaultdict(deque)
        self._paused: dict[Call, float] = {}
        self._last_send: dict[str, float] = {}

    def spare(self, call: Call) -> bool:
        """Take a call that could be left out, if there is room for it."""
        now, made = time.monotonic(), self._recent(call)
        rate = self._rates.get(call)
        if now < self._paused.get(call, 0) or (rate and len(made) >= rate * _SHARE.get(call, 1)):
            return False
        made.append(now)
        return True

    def spare_draft(self, channel_id: str) -> bool:
        """A draft is a post now and an edit later."""
        gap = 60 / rate if (rate := self._rates.get("send")) else 0
        if time.monotonic() - self._last_send.get(channel_id, -gap) < gap or not self.spare("edit"):
            return False
        self.sent(channel_id)
        return True

    def spent(self, call: Call) -> None:
        self._recent(call).append(time.monotonic())

    def sent(self, channel_id: str) -> None:
        self._last_send[channel_id] = time.monotonic()

    def pause(self, call: Call, seconds: float) -> None:
        self._paused[call] = time.monotonic() + seconds

    def _recent(self, call: Call) -> deque[float]:
        made, minute_ago = self._made[call], time.monotonic() - 60
        while made and made[0] < minute_ago:
            made.popleft()
        return made
