"""Reports as JSON or CSV, a line at a time, so that their size is no matter."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from tagmate.store.database import dumps

Record = Mapping[str, Any]

# Some spreadsheets skip spaces and quotes first, and take full-width signs for plain ones.
_FORMULA = re.compile(r'(^|[;\t\r\n])((?:[^\S\t\r\n]|["\u200b\ufeff])*+[-=+@－＝＋＠])')


def json_lines(records: Iterable[Record]) -> Iterator[str]:
    """An array, with one record on each line."""
    before = "["
    for record in records:
        yield before + dumps(record)
        before = ",\n"
    yield "[]\n" if before == "[" else "]\n"


def csv_lines(columns: Sequence[str], records: Iterable[Record]) -> Iterator[str]:
    """All text is quoted, and none can be taken for a formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)

    def line(cells: Iterable[Any]) -> str:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow(map(_cell, cells))
        return buffer.getvalue()

    yield line(columns)
    for record in records:
        yield line(map(record.__getitem__, columns))


def _cell(value: Any) -> Any:
    if isinstance(value, int):
        return value
    if isinstance(value, str):
        return _inert(value)
    if isinstance(value, float):
        return _Plain(str(value))
    return _inert(dumps(value)) if isinstance(value, dict | list) else value


class _Plain(Decimal):
    """A number that is never written with an exponent."""

    def __str__(self) -> str:
        return f"{self:f}"


def _inert(text: str) -> str:
    """Where the separator is a semicolon or a tab, a cell can also start in mid-text."""
    return _FORMULA.sub(lambda found: f"{found[1]}'{found[2]}", text)
