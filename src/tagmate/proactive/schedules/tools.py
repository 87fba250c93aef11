"""The model's ways to schedule work."""

import time
from dataclasses import replace

from sqlalchemy import select

from tagmate.core.errors import ToolError
from tagmate.core.zones import find_zone
from tagmate.proactive import moments
from tagmate.proactive.schedules import changes, commands, firing, rows
from tagmate.proactive.schedules.changes import Plan
from tagmate.runtime import wording
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Output
from tagmate.store.database import Tx

MAX_CHAIN = 10
MIN_FOLLOW_UP = 60


async def schedule_task(
    ctx: Context,
    instruction: str,
    delay_seconds: float | None = None,
    at: str | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    new_thread: bool | None = None,
) -> Output:
    """Schedule a reminder or task, with one of delay_seconds, at (YYYY-MM-DD HH:MM) or cron, in
    the asker's timezone by default. Make the instruction self-contained. It posts in this thread,
    or with new_thread in the channel."""
    at, cron = (at or "").strip(), (cron or "").strip()
    if sum(map(bool, (delay_seconds, at, cron))) != 1:
        raise ToolError("Give exactly one of delay_seconds, at and cron.")
    zone = find_zone(timezone) if timezone else wording.zone(ctx.run.requester)
    heard = (e for e in ctx.transcript.entries if e.kind == "heard" and e.run_id == ctx.run.id)
    plan = Plan(
        instruction,
        cron or moments.when(delay_seconds, at, zone),
        zone,
        thread="" if new_thread else ctx.place.thread,
        marks=set(ctx.transcript.marks),
        sources=[ask for entry in heard for ask in entry.body["asks"]],
    )
    if ctx.run.kind == firing.KIND:
        plan = await ctx.db.read(_follow_up, ctx, plan)
    schedule = await changes.create(ctx, plan)
    said = f"Schedule {schedule.id}: {commands.timing(schedule, 3)}"
    return Output(f"{said}.", receipt=said)


def _follow_up(tx: Tx, ctx: Context, plan: Plan) -> Plan:
    """Left alone, runs that schedule runs would never end."""
    parent = rows.of_run(tx, ctx.run.id)
    made = any(
        exchange.response.calls[position].name == "schedule_task" and not result["failed"]
        for exchange in ctx.transcript.own
        for position, result in exchange.results.items()
    )
    if isinstance(plan.when, str) or made:
        raise ToolError("A scheduled task can schedule one follow-up, and nothing recurring.")
    if parent is None or parent.depth >= MAX_CHAIN:
        raise ToolError("This task can schedule no more follow-ups. Say what is still open.")
    asked = select(rows.sources.c.message_id).where(rows.sources.c.schedule_id == parent.id)
    return replace(
        plan,
        when=max(plan.when, time.time() + MIN_FOLLOW_UP),
        thread=parent.thread,
        sources=[row.message_id for row in tx.all(asked)],
        depth=parent.depth + 1,
    )


async def list_scheduled_tasks(ctx: Context) -> Output:
    """List this channel's schedules."""
    marks = {mark for s in await changes.list_schedules(ctx) for mark in s.marks.split()}
    return Output(await commands.listing(ctx), marks=marks)


async def cancel_scheduled_task(ctx: Context, id: int) -> Output:
    """Delete a schedule."""
    said = f"Deleted schedule {(await changes.delete(ctx, id, sparing=ctx.run.id)).id}"
    return Output(f"{said}.", receipt=said)


async def pause_scheduled_task(ctx: Context, id: int, resume: bool | None = None) -> Output:
    """Pause a schedule, or resume it."""
    said = await (commands.resume if resume else commands.pause)(ctx, id)
    return Output(said, receipt=said.removesuffix("."))


def register(registry: Registry) -> None:
    def asked(ctx: Context) -> bool:
        return not (ctx.run.unasked or ctx.run.parent_id)

    def in_person(ctx: Context) -> bool:
        """A scheduled run must not undo a pause."""
        return asked(ctx) and ctx.run.kind != firing.KIND

    registry.tool(step="Scheduling", when=asked)(schedule_task)
    rare = {"on_demand": True, "when": asked}
    registry.tool(step="Listing schedules", read_only=True, **rare)(list_scheduled_tasks)
    registry.tool(step="Changing a schedule", on_demand=True, when=in_person)(pause_scheduled_task)
    registry.tool(step="Deleting a schedule", **rare)(cancel_scheduled_task)
