"""What people can do with memory. Each function authorises, and each change is audited."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from sqlalchemy import select

from tagmate.core.chat import Role
from tagmate.core.errors import Changed, NotAllowed, TagmateError
from tagmate.memory import file, rows
from tagmate.memory.pen import MAX_FACT, Pen, checked, standing
from tagmate.memory.rows import Fact, State, Via
from tagmate.memory.tables import facts, versions
from tagmate.runtime.context import Context, Scope
from tagmate.store.database import Row, Tx
from tagmate.store.schema import messages

T = TypeVar("T")
Which = int | str  # A fact's number, or words that only one fact holds.

_SPACED = r"[^\W_\u0e00-\U0010ffff]"  # A letter or digit of a script that parts its words.


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a change comes from."""

    via: Via = "person"
    messages: Collection[int] = ()
    review: bool = False  # It may rest on outside text, so a person has to approve it.


DIRECT = Origin()


class Listing(NamedTuple):
    facts: list[Fact]  # The channel's, then the workspace's.
    waiting: list[tuple[Fact, Fact | None]]  # Each proposal, and the version that it would end.
    problem: str  # Why MEMORY.md is out of step, if it is.


async def listing(scope: Scope) -> Listing:
    scope.require(Role.MEMBER, "see this channel's memory")
    problem = await file.sync(scope.services, scope.channel_id)

    def read(tx: Tx) -> Listing:
        on = _shelves(scope)
        active = sorted(rows.in_state(tx, on), key=lambda fact: fact.workspace_wide)
        waiting = [(f, rows.amended(tx, f)) for f in rows.in_state(tx, on, "pending")]
        return Listing(active, waiting, problem)

    return await scope.db.read(read)


async def history(
    scope: Scope, number: int | None = None, limit: int = 20
) -> list[tuple[Fact, Sequence[Row]]]:
    """Versions, the newest first, each with its source messages in this channel."""
    scope.require(Role.MEMBER, "see this channel's memory")
    await file.sync(scope.services, scope.channel_id)

    def read(tx: Tx) -> list[tuple[Fact, Sequence[Row]]]:
        where = [facts.c.shelf.in_(_shelves(scope))]
        one = [facts.c.id == _find(tx, scope, number, None).id] if number is not None else []
        m = messages.c
        said = select(m.key, m.thread, m.author_name, m.text, m.at).order_by(m.id)
        here = said.where(m.channel_id == scope.channel_id)
        return [
            (version, tx.all(here.where(m.id.in_(rows.sources_of(tx, version)))))
            for version in rows.history(tx, *where, *one, limit=limit)
        ]

    return await scope.db.read(read)


async def remember(
    scope: Scope, text: str, origin: Origin = DIRECT, *, workspace: bool = False
) -> tuple[Fact, bool]:
    """The fact, and whether it is new."""
    shelf = _workspace_shelf(scope) if workspace else rows.own_shelf(scope.channel_id)
    text = checked(scope.services, text)
    return await _change(
        scope, origin, lambda pen: pen.remember(shelf, text, origin.messages, review=origin.review)
    )


async def correct(
    scope: Scope, which: Which, text: str, origin: Origin = DIRECT, *, seen: int | None = None
) -> Fact:
    """Give a fact a new text. If `which` is a part of its text, only that part is replaced.

    With `seen`, it must still be at that version.
    """

    def work(pen: Pen) -> Fact:
        fact = _writable(scope, _find(pen.tx, scope, which))
        if seen not in (None, fact.version):
            raise Changed(f"Fact {fact.id} was changed after you opened it. Look at it again.")
        new = text
        if isinstance(which, str) and rows.gist(part := _quoted(which)) != rows.gist(fact.text):
            new = _replaced(fact, part, text)
        new = checked(scope.services, new, max(MAX_FACT, len(fact.text) + 200))
        return pen.revise(fact, new, origin.messages, review=origin.review)

    return await _change(scope, origin, work)


async def forget(scope: Scope, which: Sequence[Which], origin: Origin = DIRECT) -> list[Fact]:
    """Returns the facts as they were. Their history stays, so that this can be undone."""

    def work(pen: Pen) -> list[Fact]:
        found = list(dict.fromkeys(_writable(scope, _find(pen.tx, scope, one)) for one in which))
        for fact in found:
            pen.revise(fact, "", origin.messages, review=origin.review)
        return found

    return await _change(scope, origin, work)


async def review(scope: Scope, numbers: Sequence[int], *, approve: bool) -> list[Fact]:
    def work(pen: Pen) -> list[Fact]:
        found = [_find(pen.tx, scope, number, "pending") for number in dict.fromkeys(numbers)]
        return [pen.decide(_writable(scope, proposal), approve) for proposal in found]

    return await _change(scope, DIRECT, work)


async def undo(scope: Scope, number: int | None = None) -> list[Fact]:
    """Take back the channel's last change, or one fact's. Returns the facts as they now are."""

    def work(pen: Pen) -> list[Fact]:
        tx, on = pen.tx, facts.c.shelf.in_(_shelves(scope))
        if isinstance(scope, Context):  # A command may be given again after a crash.
            pen.change = scope.run.key
            if done := rows.history(tx, on, versions.c.change == pen.change):
                return done
        if number is not None:
            last = standing(tx, facts.c.id == _find(tx, scope, number, None).id, limit=1)
        elif last := standing(tx, on, facts.c.channel_id == scope.channel_id, limit=1):
            last = standing(tx, on, versions.c.change == last[0].change)
        if not last:
            raise TagmateError("There is nothing to undo.")
        return list({v.id: pen.undo(_writable(scope, v)) for v in last}.values())[::-1]

    return await _change(scope, DIRECT, work)


async def _change(scope: Scope, origin: Origin, work: Callable[[Pen], T]) -> T:
    scope.require(Role.MEMBER, "change this channel's memory")
    services, channel_id, author = scope.services, scope.channel_id, scope.person
    run_id = scope.run.id if isinstance(scope, Context) else None

    def write(tx: Tx) -> T:
        file.changed(tx, services, channel_id)
        return work(Pen(tx, channel_id, author, origin.via, run_id))

    await file.sync(services, channel_id)
    result = await scope.db.write(write)
    await file.sync(services, channel_id)
    return result


def _shelves(scope: Scope) -> list[str]:
    return rows.shelves(scope.channel_id, scope.channel)


def _workspace_shelf(scope: Scope) -> str:
    shelf = rows.workspace_shelf(scope.channel)
    if not shelf or scope.channel.kind != "public":
        raise NotAllowed(
            "Workspace facts are changed only in a public channel that no outsider or guest reads."
        )
    if scope.confined:
        raise NotAllowed("A token for certain channels can't change workspace facts.")
    if not scope.leads_workspace():
        raise NotAllowed("Only a workspace admin can change workspace facts.")
    return shelf


def _writable(scope: Scope, fact: Fact) -> Fact:
    if fact.workspace_wide:
        _workspace_shelf(scope)
    return fact


def _find(tx: Tx, scope: Scope, which: Which, state: State | None = "active") -> Fact:
    """Another channel's fact gets the same answer as one that never was."""
    if isinstance(which, str):
        return _holding(rows.in_state(tx, _shelves(scope)), _quoted(which))
    fact = rows.by_id(tx, which) if 0 < which < 2**31 else None
    if not fact or fact.shelf not in _shelves(scope):
        raise TagmateError(f"There is no fact {which} here. `memory` lists them.")
    if state and fact.state != state:
        how = {"active": "needs no review", "pending": "is waiting for review", "gone": "is gone"}
        raise TagmateError(f"Fact {which} {how[fact.state]}.")
    return fact


def _holding(known: Sequence[Fact], words: str) -> Fact:
    wanted = " ".join(words.casefold().split()).rstrip(".!。")
    texts = {fact: " ".join(fact.text.casefold().split()) for fact in known}
    pattern = _whole(wanted)
    found = [fact for fact, text in texts.items() if wanted and pattern.search(text)]
    found = [fact for fact in found if texts[fact].rstrip(".!。") == wanted] or found
    if not found:
        raise TagmateError("No fact here has those words.")
    if found[1:]:
        some = "".join(f"\n`{fact.id}` {fact.text[:200]}" for fact in found[:5])
        raise TagmateError(f"{len(found)} facts have those words. Say which:{some}")
    return found[0]


def _whole(words: str) -> re.Pattern[str]:
    """So that "port 80" is not found in "port 8080". Scripts without spaces match anywhere."""
    before = f"(?<!{_SPACED})" * bool(re.match(_SPACED, words))
    after = f"(?!{_SPACED})" * bool(re.match(_SPACED, words[-1:]))
    return re.compile(before + re.escape(words) + after)


def _quoted(words: str) -> str:
    return words.strip().removeprefix("- ").replace("\n  ", "\n")


def _replaced(fact: Fact, part: str, text: str) -> str:
    pieces = _whole(part).split(fact.text)
    if len(pieces) != 2:
        raise TagmateError(f"Quote the whole fact, or a part that it has exactly once: {fact.text}")
    return text.join(pieces)
