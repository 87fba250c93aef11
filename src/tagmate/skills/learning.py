"""After a run: scoring the skills that it used, and learning from it if it did real work."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, func, select, update

from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.runtime import hearing
from tagmate.runtime.context import Context
from tagmate.runtime.services import Services
from tagmate.runtime.timers import TAGMATE, start_run
from tagmate.skills import evidence, ledger, writing
from tagmate.skills.evidence import Evidence
from tagmate.skills.matching import card, matching, nearest, register_shelf
from tagmate.skills.shelf import Shelf, Skill, shelf_of
from tagmate.skills.tables import skills, uses
from tagmate.skills.text import Content
from tagmate.skills.using import DEMOTED_AFTER
from tagmate.store.database import Row, Tx
from tagmate.store.runs import Run, find_runs
from tagmate.store.schema import entries, runs

KIND = "learn_skill"
LANE = "skills"  # One for each channel, so that two like runs can't each write a new skill.
MIN_CALLS = 5
MAX_LEARNED = 200  # In use in one channel. Past it, skills are only improved.

_TASK = (
    "You keep a team's skills. Below is a job that their assistant has just done. If it is the "
    "same kind of job as an existing skill, improve that one: call save_skill with its name and "
    "its whole text, keeping all that still holds. Use a new name only for a different job. Call "
    "nothing if the job won't recur, did not succeed, or taught nothing new."
)
_e = entries.c
_OF_RUN = _e.conversation_id == bindparam("conversation"), _e.run_id == bindparam("run")
_COUNTS = select(
    select(func.count()).where(*_OF_RUN, _e.kind == "intent").scalar_subquery(),
    select(func.count()).where(uses.c.run_id == bindparam("run")).scalar_subquery(),
)
_BY_RUN = uses.c.run_id == bindparam("run")
_USED = select(skills).join(uses, uses.c.skill_id == skills.c.id).where(_BY_RUN)
_FAILED, _DONE_WITH = update(uses).where(_BY_RUN).values(failed=True), delete(uses).where(_BY_RUN)


def after_run(tx: Tx, services: Services, run: Run) -> None:
    calls, used = tx.one(_COUNTS, {"conversation": run.conversation_id, "run": run.id})
    if calls < MIN_CALLS and not used:
        return
    rows = tx.all(_USED, {"run": run.id})
    if not calls and run.state == "done":  # Its transcript has no more to tell.
        _score(tx, services, run, rows, "worked")
        return
    transcript = hearing.load(tx, run)
    outcome = evidence.outcome(transcript, services.settings.tagmate_max_requests)
    _score(tx, services, run, rows, outcome)
    results, kind = evidence.results(transcript), services.registry.kinds.get(run.kind)
    if outcome != "worked" or len(results) < MIN_CALLS or not kind or kind.speaks == "never":
        return
    # A schedule repeats its job, so once it has a skill there is news only when a step fails.
    if run.message_id or not rows or any(result["failed"] for result in results):
        instruction = " ".join((str(run.id), *(row.name for row in rows)))
        start_run(tx, services, run.channel_id, KIND, lane=LANE, instruction=instruction)


def _score(tx: Tx, services: Services, run: Run, rows: Sequence[Row], outcome: str) -> None:
    for row in rows if outcome else ():
        streak = row.streak + 1 if outcome == "failed" else 0
        ledger.change_row(tx, row.id, streak=streak, **{outcome: getattr(row, outcome) + 1})
        if (streak >= DEMOTED_AFTER) != (row.streak >= DEMOTED_AFTER):
            scope = ledger.own_scope(tx, services, run.channel_id)
            ledger.record(tx, scope, TAGMATE.id, "demoted" if streak else "recovered", row.name)
    tx.run(_FAILED if outcome == "failed" else _DONE_WITH, {"run": run.id})


async def learn(ctx: Context) -> str:
    if not writing.may_learn(ctx):
        return ""
    run_id, *used = ctx.run.instruction.split()

    def look(tx: Tx) -> tuple[Run, Evidence, object]:
        [run] = find_runs(tx, runs.c.id == int(run_id), runs.c.channel_id == ctx.channel_id)
        why = evidence.gather(tx, run, 24_000)
        return run, why, evidence.standing(tx, why.sources)

    run, why, standing = await ctx.db.read(look)
    shelf = await _shelf(ctx)
    if not why.asked or not (written := await _write(ctx, shelf, why, used)):
        return ""
    name, content = written
    old = shelf.skills.get(name)
    if not _has_place(shelf, name):
        return ""

    def keep(tx: Tx) -> None:
        if evidence.standing(tx, why.sources) != standing:
            return
        action = "improved" if old else "learned"
        if line := writing.keep(tx, ctx, name, old, content, why, action):
            ctx.services.outbox.put(tx, Address(ctx.run.key, run.channel_id, run.place), Post(line))

    await ctx.db.write(keep)
    await _shelf(ctx)
    return ""


async def _shelf(ctx: Context) -> Shelf:
    shelf = await asyncio.to_thread(shelf_of, ctx.services, ctx.channel.folder)
    await ctx.db.write(register_shelf, ctx.channel_id, shelf)
    return shelf


async def _write(
    ctx: Context, shelf: Shelf, why: Evidence, used: Sequence[str]
) -> tuple[str, Content] | None:
    """The model never replaces, or writes the twin of, a skill that it has not read."""
    usable = [skill for skill in shelf.skills.values() if skill.usable]
    near = [skill for skill, _ in await nearest(ctx, usable, why.asked)]
    shown = {s.name: s for s in (*(s for s in usable if s.name in used), *near[:3])}
    others = [f"{s.name}: {s.content.description[:100]}" for s in usable if s.name not in shown]
    listed = "\n".join(("# Other existing skills", *others[:MAX_LEARNED])) * bool(others)
    written = await writing.ask(
        ctx, _TASK, (listed, *map(writing.quoted, shown.values()), why.account)
    )
    if written is None or written[0] in shown:
        return written
    name, content = written
    drafts = [skill for skill in shelf.skills.values() if skill.status == "draft"]
    twins: list[Skill] = [s for s in (*usable, *drafts) if s.name == name]
    twins = twins or await matching(ctx, (*usable, *drafts), card(name, content.purpose))
    if not twins or twins[0].name in shown:
        return written
    twin = twins[0]
    again = await writing.ask(ctx, _TASK, (writing.quoted(twin), why.account))
    if again is None or again[0] == twin.name:
        return again
    # What was written after reading a draft is as untrusted as the draft, so it is not used.
    return None if name in shelf.skills else written


def _has_place(shelf: Shelf, name: str) -> bool:
    if old := shelf.skills.get(name):
        return not old.shared and (old.usable or old.status == "draft")
    kept = sum(skill.learned and skill.status != "archived" for skill in shelf.skills.values())
    return name not in shelf.problems and kept < MAX_LEARNED
