"""What happens to skills unasked: ageing, the weekly curator, and review after a deletion."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import delete, select

from tagmate.core.errors import Changed
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.services import Services
from tagmate.runtime.timers import TAGMATE, start_run
from tagmate.skills import evidence, learning, ledger, matching, writing
from tagmate.skills.ledger import Edit
from tagmate.skills.matching import DAY, PERIODS
from tagmate.skills.shelf import UNUSED, Shelf, Skill, shelf_of
from tagmate.skills.tables import skills, uses
from tagmate.store.database import Row, Tx
from tagmate.store.runs import find_runs
from tagmate.store.schema import runs
from tagmate.store.timers import Timer, set_timer

KIND = "curate_skills"
STALE_AFTER, ARCHIVED_AFTER = 30 * DAY, 90 * DAY
MAX_REQUESTS = 20  # In one week, for one channel. The rest wait for the next.

_MERGE = (
    "You keep a team's skills. If the two below are for the same job, call save_skill with the "
    "name of the better one and one text that keeps every step and gotcha of both. If they are "
    "for different jobs, however alike, call nothing."
)
_PATCH = (
    "You keep a team's skills. The skill below was used in a job that failed. If that shows one "
    "of its steps to be outdated or wrong, call save_skill with the corrected whole text. If the "
    "cause was passing or lay elsewhere, call nothing."
)


def age(tx: Tx, services: Services, timer: Timer) -> None:
    """The daily job. It needs no model."""
    scope, shelf = _recur(tx, services, timer)
    now = max(timer.at, time.time())
    for skill in (s for s in shelf.skills.values() if s.ages and s.live):
        row = ledger.row_of(tx, scope.channel_id, skill.name)
        known = max(row.used_at, row.changed_at, skill.time("last_used"), skill.time("created"))
        idle = now - known
        if not known:
            ledger.start_afresh(tx, row.id)
        elif idle >= ARCHIVED_AFTER:
            _set_status(tx, scope, skill, "archived", UNUSED)
        elif idle >= STALE_AFTER and skill.status == "active":
            _set_status(tx, scope, skill, "stale", "")


def start_curator(tx: Tx, services: Services, timer: Timer) -> None:
    _, shelf = _recur(tx, services, timer)
    if any(skill.learned and skill.live for skill in shelf.skills.values()):
        start_run(tx, services, timer.channel_id, KIND, lane=learning.LANE)


async def curate(ctx: Context) -> str:
    """The model is asked only about a new failure, or a new text that is like another."""
    if not writing.may_learn(ctx):
        return ""
    shelf = await asyncio.to_thread(shelf_of, ctx.services, ctx.channel.folder)
    rows = await ctx.db.read(ledger.rows_in, ctx.channel_id)
    failures = await ctx.db.write(_failures, ctx.channel_id, shelf)
    learned = {name: s for name, s in shelf.skills.items() if s.learned and s.live}
    compared: set[frozenset[str]] = set()
    lines, requests = [], 0
    for name, skill in list(learned.items()):
        if name not in learned or requests >= MAX_REQUESTS:
            continue
        try:
            if name in failures:
                requests += 1
                if line := await _patch(ctx, skill, failures[name]):
                    lines.append(line)
                    del learned[name]
                    continue
            if name in rows and rows[name].curated == skill.content.digest:
                continue
            others = [s for s in learned.values() if s is not skill]
            card = matching.card(name, skill.content.purpose)
            for twin in (await matching.matching(ctx, others, card))[:1]:
                if (pair := frozenset((name, twin.name))) not in compared:
                    compared.add(pair)
                    requests += 1
                    if line := await _merge(ctx, skill, twin):
                        lines.append(line)
                        del learned[name], learned[twin.name]
            if name in learned:
                await ctx.db.write(_mark_curated, ctx.channel_id, name, skill.content.digest)
        except Changed:
            continue  # A person got there first.
    if lines:
        address = Address(ctx.run.key, ctx.channel_id, ctx.place)
        await ctx.db.write(ctx.services.outbox.put, address, Post("\n".join(lines)))
    return ""


def _recur(tx: Tx, services: Services, timer: Timer) -> tuple[Scope, Shelf]:
    """A channel with nothing to look after has no timers."""
    scope = ledger.own_scope(tx, services, timer.channel_id)
    shelf = shelf_of(services, scope.channel.folder)
    if any(skill.ages for skill in shelf.skills.values()):
        set_timer(tx, replace(timer, at=max(timer.at, time.time()) + PERIODS[timer.job]))
    matching.register_shelf(tx, timer.channel_id, shelf)
    return scope, shelf


def _set_status(tx: Tx, scope: Scope, skill: Skill, status: str, reason: str) -> None:
    with ledger.if_possible(tx):
        change = ledger.edit(skill, status=status, reason=reason)
        ledger.commit(tx, scope, TAGMATE.id, status, change)


def _failures(tx: Tx, channel_id: int, shelf: Shelf) -> dict[str, Row]:
    """The latest failure of each learned skill. Those of any other are nobody's to patch."""
    query = select(skills.c.name, uses).join(uses, uses.c.skill_id == skills.c.id)
    rows = tx.all(
        query.where(skills.c.channel_id == channel_id, uses.c.failed).order_by(uses.c.run_id)
    )
    latest = {row.name: row for row in rows}
    for name, row in list(latest.items()):
        if name not in shelf.skills or not shelf.skills[name].learned:
            _forget_failures(tx, latest.pop(name).skill_id, row.run_id)
    return latest


def _forget_failures(tx: Tx, skill_id: int, through: int) -> None:
    tx.run(delete(uses).where(uses.c.skill_id == skill_id, uses.c.failed, uses.c.run_id <= through))


async def _patch(ctx: Context, skill: Skill, failure: Row) -> str:
    def look(tx: Tx) -> tuple[evidence.Evidence | None, object]:
        for run in find_runs(tx, runs.c.id == failure.run_id):
            why = evidence.gather(tx, replace(run, epoch=0), 12_000)
            return why, evidence.standing(tx, why.sources)
        return None, None

    why, standing = await ctx.db.read(look)
    written = await writing.ask(ctx, _PATCH, (writing.quoted(skill), why.account)) if why else None

    def keep(tx: Tx) -> str:
        _forget_failures(tx, failure.skill_id, failure.run_id)
        if why and written and evidence.standing(tx, why.sources) == standing:
            return writing.keep(tx, ctx, skill.name, skill, written[1], why, "patched")
        return ""

    return await ctx.db.write(keep)


async def _merge(ctx: Context, one: Skill, other: Skill) -> str:
    written = await writing.ask(ctx, _MERGE, map(writing.quoted, (one, other)))
    if written is None:
        return ""
    name, content = written
    kept, gone = (other, one) if name == other.name else (one, other)

    def merge(tx: Tx, edits: Sequence[Edit]) -> None:
        stays, goes = (ledger.row_of(tx, ctx.channel_id, s.name) for s in (kept, gone))
        ledger.cite(tx, stays.id, ledger.sources_of(tx, goes.id))
        ledger.start_afresh(tx, stays.id)
        ledger.commit(tx, ctx, TAGMATE.id, "merged", *edits)

    edits = (
        ledger.edit(kept, content, status="active", digest=content.digest),
        ledger.edit(gone, status="archived", reason=f"merged into {kept.name}"),
    )
    await ctx.db.write(merge, edits)
    return (
        f"Merged the skill `{gone.name}` into `{kept.name}`. "
        f"`skills undo {kept.name}` parts them again."
    )


def _mark_curated(tx: Tx, channel_id: int, name: str, digest: str) -> None:
    ledger.change_row(tx, ledger.row_of(tx, channel_id, name).id, curated=digest)
