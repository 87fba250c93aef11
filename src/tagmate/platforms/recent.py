"""A memory of limited size, for things that can be found again or done without."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MOST_ENTRIES = 20_000


class Recent(OrderedDict[K, V]):
    """A dictionary that forgets what was set longest ago."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > MOST_ENTRIES:
            del self[next(iter(self))]
