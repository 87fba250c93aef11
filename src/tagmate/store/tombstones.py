"""What was erased by person, channel or time, so that no later delivery or import stores it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, bindparam, select, true

from tagmate.store.database import Row, Tx
from tagmate.store.schema import tombstones

NEVER = 1e12  # Later than any message.
PASSING = "erase in passing"  # The timer of a request by someone who has opted out.
PASSING_SECONDS = 900

Cause = Literal["all_time", "dates", "retention", "opt_out"]


@dataclass(frozen=True, slots=True)
class Selection:
    """In a channel: one person's or everyone's, from `since` until before `until`."""

    person: str = ""
    since: float = 0
    until: float = NEVER
    all_time: bool = False  # No dates were given, so what is set for the future goes too.

    @property
    def whole(self) -> bool:
        """All that the channel has, and so also what has no time or author."""
        return self.all_time and not self.person

    def where(self, at: Any, person: Any) -> ColumnElement[bool]:
        """The rows that it covers, given a table's columns for the time and the person's id."""
        theirs = person == self.person if self.person else true()
        covered: ColumnElement[bool] = theirs & (at >= self.since) & (at < self.until)
        return covered


_c = tombstones.c
_HERE = select(_c.cause, _c.person, _c.since, _c.until).where(
    _c.channel_id.is_(None) | (_c.channel_id == bindparam("channel")),
    (_c.platform == "") | (_c.platform == bindparam("platform")),
)
_ABOUT = _HERE.where((_c.person == "") | (_c.person == bindparam("person")))


def in_channel(tx: Tx, channel_id: int, platform: str, person: str | None = None) -> Sequence[Row]:
    """With a person, only those that can cover what they say."""
    where = {"channel": channel_id, "platform": platform, "person": person}
    return tx.all(_HERE if person is None else _ABOUT, where)


def causes(found: Sequence[Row], person: str, at: float) -> set[Cause]:
    """Why a message must not be kept. Empty if it may be."""
    return {c for c, who, since, until in found if who in ("", person) and since <= at < until}
