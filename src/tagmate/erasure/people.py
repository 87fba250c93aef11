"""Telling whom an operator means, among people that may have left long ago."""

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
        listed = ", ".join(map(str, list(people.values())[:10]))
        raise TagmateError(f"{typed[:80]!r} could mean several people. Choose one of: {listed}.")
    if people:
        return people.popitem()[1]
    if platform and wanted and len(wanted.split()) == 1:
        return Who(platform, wanted.upper() if platform == "slack" else wanted)
    raise TagmateError(
        f"Nobody called {typed[:80]!r} has a stored message. Give their id or their whole name. "
        "For someone who was never heard, give the platform too, as in slack:U01234ABC."
    )


def _everyone(tx: Tx) -> list[Who]:
    query = select(_platform, _m.author_id, _m.author_name).join_from(messages, channels)
    others = query.where(_m.author_role != int(Role.SELF))
    return list(map(Who._make, tx.all(others.distinct())))
