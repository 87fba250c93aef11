"""The days that a query speaks of."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np

from tagmate.recall.english import MONTHS, WEEKDAYS
from tagmate.recall.index import Array

Span = tuple[float, float]

_MONTH = "|".join(f"{name}|{name[:3]}" for name in MONTHS) + "|sept"
_DAY = r"[0-3]?\d(?!\d)"
_NTH = "(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_NAMED = re.compile(
    rf"\b(?P<lead>(?:in|during|of|since|last|early|late|mid)[ -])?"
    rf"(?:(?P<before>{_DAY}){_NTH} ?(?:of )?)?(?P<month>{_MONTH})\b\.?"
    rf"(?: (?P<after>{_DAY}){_NTH}\b)?(?:(?:, ?| | of )(?P<year>{_YEAR})\b)?",
    re.IGNORECASE | re.ASCII,
)
_NUMERIC = re.compile(
    rf"(?<![\w-])({_YEAR})[-/年]([01]?\d)(?!\d)月?(?:[-/]?({_DAY})日?)?", re.ASCII
)
_IN_YEAR = re.compile(rf"\b(?:in|during|of) ({_YEAR})\b", re.IGNORECASE | re.ASCII)
_RELATIVE = re.compile(
    rf"\b(?:(today|yesterday)|(this|last) (week|month|year)|(?:last|on) ({'|'.join(WEEKDAYS)})"
    r"|(\d{1,2}|an?|two|three) (day|week|month)s? ago)\b",
    re.IGNORECASE | re.ASCII,
)
_DAYS = {"day": 1, "week": 7, "month": 30}
_COUNTS = {"a": 1, "an": 1, "two": 2, "three": 3}


def find_dates(query: str, now: datetime) -> tuple[list[Span], str]:
    """The spans of time that it names, in the zone of `now`, and the query without them."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    spans: list[tuple[datetime, datetime]] = []

    def calendar(year: str | None, month: int, day: str | None) -> bool:
        count = len(spans)
        for number in [int(year)] if year else range(today.year - 10, today.year + 1):
            with suppress(ValueError):  # Such as 31 February.
                start = today.replace(number, month, int(day or 1))
                spans.append((start, start + timedelta(1)) if day else _period(start, "month"))
        return len(spans) > count

    def named(found: re.Match[str]) -> str:
        day, year, name = found["before"] or found["after"], found["year"], found["month"].lower()
        month = [known[:3] for known in MONTHS].index(name[:3]) + 1
        # By itself, "may" or "April" is as likely a verb or a person.
        return " " if (day or year or found["lead"]) and calendar(year, month, day) else found[0]

    def numeric(found: re.Match[str]) -> str:
        calendar(found[1], int(found[2]), found[3])
        return found[0]  # It may also be written in the message, or be part of a file's name.

    def in_year(found: re.Match[str]) -> str:
        spans.append(_period(today.replace(int(found[1]), 1, 1), "year"))
        return found[0]

    def relative(found: re.Match[str]) -> str:
        spans.append(_relative(today, *(group.lower() for group in found.groups(""))))
        return found[0]

    rest = _IN_YEAR.sub(in_year, _NUMERIC.sub(numeric, _NAMED.sub(named, query)))
    if not spans:
        _RELATIVE.sub(relative, rest)
    return [(start.timestamp(), end.timestamp()) for start, end in spans], rest


def nearness(at: Array, spans: Sequence[Span]) -> Array:
    """1 inside a span. It fades over the following days, when people tell of what happened."""
    near, day = np.zeros(len(at), np.float32), 86400
    first, last = at.min(initial=np.inf, where=at > 0), at.max(initial=0)
    for start, end in spans:
        if start - 7 * day < last and end + 60 * day > first:
            days = (np.maximum(at - end, (start - at) * 6).clip(0) / day).astype(np.float32)
            np.maximum(near, 1 / (1 + (days / 6) ** 2), out=near)
    return near


def _relative(
    today: datetime, day: str, which: str, period: str, weekday: str, count: str, unit: str
) -> tuple[datetime, datetime]:
    if period:
        current = _period(today, period)
        return current if which == "this" else _period(current[0] - timedelta(1), period)
    if unit:
        back = (_COUNTS.get(count) or int(count)) * _DAYS[unit]
        slack = _DAYS[unit] // 2
        return today - timedelta(back + slack), today - timedelta(back - slack - 1)
    back = (today.weekday() - WEEKDAYS.index(weekday) - 1) % 7 + 1 if weekday else day != "today"
    return today - timedelta(back), today - timedelta(back - 1)


def _period(day: datetime, period: str) -> tuple[datetime, datetime]:
    if period == "week":
        start = day - timedelta(day.weekday())
        return start, start + timedelta(7)
    if period == "month":
        return day.replace(day=1), (day.replace(day=1) + timedelta(32)).replace(day=1)
    return day.replace(month=1, day=1), day.replace(day.year + 1, 1, 1)
