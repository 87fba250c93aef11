"""The channel's recent messages, chosen so that one prompt starts like the last."""

import math
from collections.abc import Sequence

from tagmate.store.messages import Line


class Windows:
    """A window grows from its size to half as much again, then jumps. Only caches depend on it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.largest = size + size // 2
        self._starts: dict[int, float] = {}

    def choose(self, channel_id: int, recent: Sequence[Line]) -> list[Line]:
        """`recent` is the latest `largest` messages, oldest first."""
        start = self._starts.get(channel_id, math.inf)
        kept = [line for line in recent if line.at >= start]
        if recent and not min(self._size, len(recent)) <= len(kept) < self.largest:
            kept = list(recent[-self._size :])
            self._starts[channel_id] = kept[0].at
        return kept
