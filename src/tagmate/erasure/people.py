"""Telling whom an operator means, among people that may have left long ago."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from sqlalchemy import select

from tagmate.core.chat import MENTION, Role
from tagmate.core.errors import TagmateError
from tagmate.store.database import Tx
from tagmate.store.schema import channels, messages

_m, _platform = messages.c, channels.c.platform


class Who(NamedTuple):
    platform: str
    id: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.platform}:{self.id}" + (f" ({self.name})" if self.name else "")


def find_person(tx: Tx, typed: str, platforms: set[str]) -> Who:
    """By id or name. Someone who was never heard must be given as `platform:id`."""
    words = mention[1] if (mention := MENTION.fullmatch(typed.strip())) else typed.strip()
    prefix, _, rest = words.partition(":")
    known = _everyone(tx)
    platform = prefix.lower() if prefix.lower() in platforms | {w.platform for w in known} else ""
    wanted = (rest if platform else words).removeprefix("@").strip()
    here = [who for who in known if who.id and platform in ("", who.platform)]
    found = [who for who in here if who.id.casefold() == wanted.casefold()] or [
        who for who in here if wanted and who.name.casefold() == wanted.casefold()
    ]
    # A copy in the agent hub has its author as `platform:id`, and goes with its original.
    originals = {f"{who.platform}:{who.id}" for who in found}
    people = {(who.platform, who.id): who for who in sorted(found) if who.id not in originals}
    if len(people) > 1:
        listed = _listed(people.values())
        raise TagmateError(f"{typed[:80]!r} could mean several people. Choose one of: {listed}.")
    if people:
        return people.popitem()[1]
    if platform and wanted and len(wanted.split()) == 1:
        return Who(platform, wanted.upper() if platform == "slack" else wanted)
    alike = [who for who in sorted(here) if _words(who.name) & _words(wanted)]
    raise TagmateError(
        f"No stored message is under the name {typed[:80]!r}. Give their id, or the name that the "
        "chat displays, which may not be their full name. "
        + f"Similar: {_listed(alike)}. " * bool(alike)
        + "For someone who was never heard, give the platform too, as in slack:U01234ABC."
    )


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def _listed(people: Iterable[Who]) -> str:
    return ", ".join(map(str, islice(people, 10)))


def _everyone(tx: Tx) -> list[Who]:
    query = select(_platform, _m.author_id, _m.author_name).join_from(messages, channels)
    others = query.where(_m.author_role != int(Role.SELF))
    return list(map(Who._make, tx.all(others.distinct())))
