"""Walking through a JSON file of any size, holding one value at a time."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

MOST_VALUE = 8_000_000  # Characters in one message, or in any other value that is read whole.
CHUNK = 1 << 18

Read = Callable[[int], str]

_SOLID = re.compile(r"[^ \t\r\n]")
_decode = json.JSONDecoder().raw_decode


class Damaged(Exception):
    """The file can't be read beyond this point."""


class JsonStream:
    """Finds the commas between values, and leaves the values to the standard decoder.

    That is several times quicker than an event parser, and takes the halves of emoji that real
    exports hold.
    """

    def __init__(self, read: Read, reopen: Callable[[], Read] | None = None) -> None:
        """`reopen` gives the same text from its start, for `later`."""
        self._read, self._reopen = read, reopen
        self._text, self._at, self._line = "", 0, 1
        self._dropped = 0  # Characters before `_text`.
        self._scout: JsonStream | None = None

    def keys(self) -> Iterator[str]:
        """An object's keys. The caller reads or skips each one's value."""
        for _ in self._entries("{", "}"):
            yield self._key()

    def later(self, wanted: Collection[str]) -> dict[str, Any]:
        """Of the entries that follow the list that comes next, the wanted ones.

        A second reading runs ahead for them. It never turns back, so no text is read thrice.
        """
        assert self._reopen
        scout = self._scout = self._scout or JsonStream(self._reopen())
        here, found = self._dropped + self._at, {}
        if scout._dropped + scout._at > here:
            return {}
        scout._go_to(here)
        scout.skip(1)
        while scout.peek() != "}":
            scout._take(",")
            if (key := scout._key()) in wanted:
                found[key] = scout.value()
            else:
                scout.skip()
        return found

    def positions(self) -> Iterator[None]:
        """Stops before each item of a list, which the caller reads."""
        return self._entries("[", "]")

    def records(self) -> Iterator[dict[str, Any]]:
        for _ in self.positions():
            if self.peek() not in ("{", ""):
                raise self._damaged("expected {")
            yield self.value()

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > MOST_VALUE:
                    reason = f"not valid JSON, or over {MOST_VALUE:,} characters in one entry"
                    raise self._damaged(reason, error.pos) from None
                if not self._more():
                    raise self._damaged("not valid JSON, or cut short", error.pos) from None
            except RecursionError:
                raise self._damaged("nested too deeply") from None
            except ValueError:
                raise self._damaged("a number is too long") from None
            else:
                # A number at the very end of what was read may go on.
                if end + 3 < len(self._text) or not self._more():
                    self._at = end
                    return value

    def skip(self, depth: int = 2) -> None:
        """Pass over a value, which may be a long list of contacts or the like."""
        start = self.peek()
        if depth and start in ("{", "["):
            for _ in self.keys() if start == "{" else self.positions():
                self.skip(depth - 1)
        else:
            self.value()

    def end(self) -> None:
        if self.peek():
            raise self._damaged("more text follows the end")

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        if (sign := self._text[self._at : self._at + 1]) > " ":
            return sign
        while not (found := _SOLID.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._more():
                return ""
        self._at = found.start()
        return found[0]

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._take(",")
                yield
        self._at += 1

    def _key(self) -> str:
        if self.peek() != '"':
            raise self._damaged("expected a name in quotes")
        key: str = self.value()
        self._take(":")
        return key

    def _go_to(self, place: int) -> None:
        while self._dropped + len(self._text) < place:
            self._at = len(self._text)
            if not self._more():
                raise self._damaged("cut short")
        self._at = place - self._dropped

    def _take(self, sign: str) -> None:
        if (found := self.peek()) != sign:
            raise self._damaged(f"expected {sign}" if found else "cut short")
        self._at += 1

    def _more(self) -> bool:
        # Doubling keeps the repeated attempts at one long value linear.
        if more := self._read(max(CHUNK, len(self._text) - self._at)):
            self._line += self._text.count("\n", 0, self._at)
            self._dropped += self._at
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _damaged(self, reason: str, at: int | None = None) -> Damaged:
        line = self._line + self._text.count("\n", 0, self._at if at is None else at)
        return Damaged(f"line {line}: {reason}")
