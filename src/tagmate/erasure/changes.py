"""The erasures that a person can ask for. Each authorises, writes and audits."""

import time
from dataclasses import dataclass, field

from sqlalchemy import func, insert, select, update

from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import TagmateError
from tagmate.erasure import applying, retention, sweeping
from tagmate.erasure.applying import Count, Progress
from tagmate.erasure.people import Who, find_person
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.runtime.recovery import has_company
from tagmate.runtime.services import Services
from tagmate.store.channels import find_channel
from tagmate.store.database import Row, Tx
from tagmate.store.schema import messages, tombstones
from tagmate.store.tombstones import NEVER, Selection

_c, _m = tombstones.c, messages.c
_LATER = (
    "The erased text can no longer be searched or shown, but its words are still in the bytes of "
    "tagmate.db: in the word index and in unused parts of pages. They go when the database is "
    "compacted, which the server does within about a day. To do it now, while replies wait, run "
    "`tagmate forget --pending --compact`."
)


@dataclass(frozen=True, slots=True)
class Target:
    """What to forget. All that is given must hold."""

    person: Who | None = None
    channel_id: int | None = None
    since: float | None = None
    before: float | None = None

    def __post_init__(self) -> None:
        if not (
            self.person or self.channel_id or self.since is not None or self.before is not None
        ):
            raise TagmateError("Say what to forget: a person, a channel or dates.")
        if (self.since or 0) >= min(NEVER if self.before is None else self.before, time.time()):
            raise TagmateError("Those dates cover no time: the start must be past, and first.")

    @property
    def platform(self) -> str:
        return self.person.platform if self.person else ""

    @property
    def selection(self) -> Selection:
        until = min(self.before or NEVER, time.time())
        all_time = self.since is None and self.before is None
        return Selection(self.person.id if self.person else "", self.since or 0, until, all_time)


@dataclass(frozen=True, slots=True)
class Share:
    """What one channel holds of a target, counted with the answers that go with it."""

    channel: Channel
    messages: int
    with_files: int
    first: float | None
    last: float | None
    runs: int


@dataclass(frozen=True, slots=True)
class Outcome:
    count: Count
    left: list[str] = field(default_factory=list)  # Why it is not over. The server goes on.


async def target(
    services: Services,
    by: Person,
    *,
    person: str | None = None,
    channel: str | None = None,
    since: float | None = None,
    before: float | None = None,
) -> Target:
    """From a person's and a channel's names, as someone typed them."""
    require(by, Role.OPERATOR, "erase stored content")
    db, platforms = services.db, {*services.registry.adapters, "local"}
    who = None if person is None else await db.read(find_person, person, platforms)
    channel_id = None if channel is None else (await db.read(find_channel, channel))[0]
    return Target(who, channel_id, since, before)


async def preview(services: Services, by: Person, what: Target) -> list[Share]:
    require(by, Role.OPERATOR, "erase stored content")

    def look(tx: Tx) -> list[Share]:
        shares, which = [], what.selection
        figures = select(func.count(), func.count(_m.files), func.min(_m.at), func.max(_m.at))
        for id_, channel in applying.channels_under(tx, what.channel_id, what.platform).items():
            said = tx.one(figures.where(applying.stored_messages(id_, which)))
            ended = applying.runs_going(id_, which, with_files=bool(said[1]))
            ran = tx.one(select(func.count()).select_from(ended.subquery()))[0]
            answers = _m.run_id.in_(ended), ~_m.deleted, ~applying.stored_messages(id_, which)
            also = tx.one(figures.where(*answers)) if ran else (0, 0)
            if said[0] or ran:
                counts = said[0] + also[0], said[1] + also[1]
                shares.append(Share(channel, *counts, said[2], said[3], ran))
        return shares

    return await services.db.read(look)


async def forget(
    services: Services,
    by: Person,
    what: Target,
    *,
    compact: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Erase for good. If this is cut short, the server or `finish` does the rest."""
    require(by, Role.OPERATOR, "erase stored content")
    which = what.selection

    def begin(tx: Tx) -> Row:
        about = {"platform": what.platform, "person": which.person}
        span = {"since": which.since, "until": which.until}
        audit.record(tx, "forget", by.id, what.channel_id, **about, **span)
        how = {"cause": "all_time" if which.all_time else "dates", "owed": True}
        new = insert(tombstones).returning(tombstones)
        return tx.one(new, {"channel_id": what.channel_id, **about, **span, **how})

    count = await applying.apply(services, await services.db.write(begin), progress)
    return Outcome(count, await _sweep(services, compact))


async def finish(services: Services, by: Person, *, compact: bool = False) -> Outcome:
    """Do now what a server does in time: erasures that were cut short, retention and sweeps."""
    require(by, Role.OPERATOR, "erase stored content")
    count, problems = await retention.expire(services, time.time())
    for tombstone in await services.db.read(applying.owed):
        count += await applying.apply(services, tombstone)
    return Outcome(count, problems + await _sweep(services, compact))


async def set_opted_out(services: Services, by: Person, who: Who, out: bool) -> bool:
    """From now, keep nothing that they say on their platform, or keep it again. False: no news."""
    if by.id != who.id:
        require(by, Role.OPERATOR, "opt someone else out or in")

    def change(tx: Tx) -> bool:
        if bool(standing := _opt_out(tx, who)) == out:
            return False
        about = {"platform": who.platform, "person": who.id}
        if out:
            span = {"since": time.time(), "until": NEVER, "owed": False}
            tx.run(insert(tombstones), {"cause": "opt_out", **about, **span})
        else:  # The row stays, so that no import fills in the time between.
            tx.run(update(tombstones).where(_c.id == standing.id).values(until=time.time()))
        audit.record(tx, "opt_out" if out else "opt_in", by.id, None, **about)
        return True

    return await services.db.write(change)


async def has_opted_out(services: Services, who: Who) -> bool:
    return bool(await services.db.read(_opt_out, who))


def _opt_out(tx: Tx, who: Who) -> Row:
    theirs = _c.person == who.id, _c.platform == who.platform
    return tx.one(select(_c.id).where(*theirs, _c.cause == "opt_out", _c.until == NEVER))


async def _sweep(services: Services, compact: bool) -> list[str]:
    left = await sweeping.sweep(services)
    alone = not (services.serving or has_company(services))
    if compact or alone or await sweeping.is_small(services):
        left += await sweeping.compact(services)
    elif await services.db.read(sweeping.compaction_owed_since):
        left.append(_LATER)
    return list(dict.fromkeys(left))
