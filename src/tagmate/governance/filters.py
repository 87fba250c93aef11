"""Which part of the record a report covers."""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select

from tagmate.core.errors import TagmateError
from tagmate.store.database import Tx
from tagmate.store.schema import audit, runs

_AGO = re.compile(r"([0-9]{1,5}) ?(h|hours?|d|days?|w|weeks?)(?: ago)?")
_DATE = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})(?:[-/.]([0-9]{1,2}))?")
_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}


@dataclass(frozen=True, slots=True)
class Filter:
    """Reports check no rights: whoever shows one must pass only the channels that may be seen."""

    channels: Collection[int] | None = None  # None is all, and what belongs to no channel.
    person: str | None = None  # An id.
    since: float | None = None
    until: float | None = None  # Not included.

    def on(
        self,
        channel: ColumnElement[Any],
        person: ColumnElement[Any],
        at: ColumnElement[Any] | None = None,
    ) -> Iterator[ColumnElement[bool]]:
        if self.channels is not None:
            yield channel.in_(self.channels)
        if self.person is not None:
            yield person == self.person
        if at is not None and self.since is not None:
            yield at >= self.since
        if at is not None and self.until is not None:
            yield at < self.until


def parse_span(written: str) -> tuple[float, float]:
    """The start and end of a day or month, or one moment twice. It is UTC unless it says so."""
    text, now = " ".join(written.lower().split()), time.time()
    today = now // 86400 * 86400
    if text in ("today", "yesterday"):
        start = today - 86400 * (text == "yesterday")
        return start, start + 86400
    if ago := _AGO.fullmatch(text):
        return (moment := max(now - int(ago[1]) * _SECONDS[ago[2][0]], 0)), moment
    try:
        if date := _DATE.fullmatch(text):
            first = datetime(int(date[1]), int(date[2]), int(date[3] or 1), tzinfo=UTC)
            after = first + timedelta(1) if date[3] else (first + timedelta(31)).replace(day=1)
            return first.timestamp(), after.timestamp()
        exact = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        moment = (exact if exact.tzinfo else exact.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise TagmateError(
            f"{written[:40]!r} is no clear time. Write 2027-01-31, 2027-01, '2027-01-31 14:00', "
            "today, yesterday, or how long ago: 12h, 7d, 4w."
        ) from None
    return moment, moment if ":" in text else moment + 86400


def find_person(tx: Tx, written: str, channels: Collection[int] | None = None) -> str:
    """The id that someone means by an id, `platform:id` or a name."""
    given = written.strip().removeprefix("@")
    for id_ in dict.fromkeys((given, given.partition(":")[2] or given, given.upper())):
        if tx.one(select(audit.c.id).where(audit.c.actor == id_).limit(1)):
            return id_
    c = runs.c
    meant = (c.requester_name == given) | (func.lower(c.requester_name) == given.lower())
    found = tx.all(select(c.requester_id).where(meant | (c.requester_id == given)).distinct())
    if channels is not None:
        theirs = select(c.channel_id).where(c.requester_id == bindparam("who")).distinct()
        found = [p for p in found if any(n in channels for (n,) in tx.all(theirs, {"who": p[0]}))]
    if len(found) == 1:
        return str(found[0].requester_id)
    if not found:
        raise TagmateError(f"Nobody on the record is called {given[:80]!r}. Give an id or a name.")
    ids = ", ".join(row.requester_id for row in found[:20])
    raise TagmateError(f"Several people are called {given[:80]!r}. Give one of these ids: {ids}.")


def names_of(tx: Tx, ids: Iterable[str]) -> dict[str, str]:
    """Of those who have asked for something. An erased name is gone from here too."""
    c = runs.c
    named = select(func.max(c.requester_name)).where(c.requester_id == bindparam("who"))
    return {id_: name for id_ in set(ids) if (name := tx.one(named, {"who": id_})[0])}


def iso(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
