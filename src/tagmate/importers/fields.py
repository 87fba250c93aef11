"""Reading the fields of an export, where any may be absent, null or of another type."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from tagmate.core.chat import Message
from tagmate.importers.stream import Damaged
from tagmate.platforms.shapes import Json, string

_NUMBER = re.compile(r"-?[0-9]{1,20}")
_YEAR_3000 = 32_503_680_000


class Unreadable(Exception):
    """One message lacks what the exception names."""


def number(value: object) -> str:
    """An id, written as a number or as text. "" if it is neither."""
    text = str(value) if type(value) is int else string(value)
    return text if _NUMBER.fullmatch(text) else ""


def size(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**53 else 0


def moment(value: object) -> float:
    """Unix seconds, or an ISO time with its zone, as seconds. 0 if it is neither."""
    if digits := number(value):
        at = float(digits)
    else:
        try:
            parsed = datetime.fromisoformat(string(value))
        except ValueError:
            return 0
        at = parsed.timestamp() if parsed.tzinfo else 0
    return at if 0 < at < _YEAR_3000 else 0


def each_message(
    entries: Iterable[Json], parse: Callable[[Json], Message | None], faults: list[str]
) -> Iterator[Message]:
    """The messages that can be read. What the others lack is added to `faults`, once."""
    skipped, cause = 0, ""
    for position, raw in enumerate(entries, 1):
        try:
            if message := parse(raw):
                yield message
        except Unreadable as error:
            skipped, cause = skipped + 1, cause or f"entry {position:,} has no readable {error}"
    if skipped:
        faults.append(f"{skipped:,} left out of a list of messages: {cause}")


def raise_any(faults: list[str]) -> None:
    if faults:
        raise Damaged("; ".join(faults[:10]))
