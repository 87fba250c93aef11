"""The model's ways to work over days."""

import time
from functools import partial
from typing import Annotated

from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.proactive import moments
from tagmate.proactive.cron import time_in_words
from tagmate.proactive.waiting import sleeping
from tagmate.runtime import hearing, wording
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Output, Suspend
from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED, children_of, find_runs, unfinished_in
from tagmate.store.schema import runs

MAX_DAYS = 30
REPLY_DAYS = 7
MAX_TASKS = 50  # In a channel.
_LINES = 30

Items = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=25)]


async def wait(
    ctx: Context,
    message: Annotated[str, Field(max_length=3000)] = "",
    delay_seconds: float | None = None,
    until: str | None = None,
    for_reply: bool | None = None,
) -> Output:
    """Pause this task until a time or a reply, even for days. It then goes on with all that you
    know now. `message` is posted meanwhile. `until` is YYYY-MM-DD HH:MM in the asker's timezone.
    With for_reply, the next message in this thread also ends the wait."""
    exchange = ctx.transcript.in_hand
    assert exchange
    if len(exchange.response.calls) - len(exchange.results) > 1:
        raise ToolError("Call wait by itself, once your other calls have returned.")
    if woken := await ctx.db.write(_woken, ctx, exchange.entry.id):
        return woken
    if (delay_seconds and until) or not (delay_seconds or until or for_reply):
        raise ToolError("Give delay_seconds or until, or for_reply with at most one of them.")
    zone = wording.zone(ctx.run.requester)
    end = moments.when(delay_seconds or REPLY_DAYS * 86400, until or "", zone)
    if end > time.time() + MAX_DAYS * 86400:
        raise ToolError(f"A wait lasts at most {MAX_DAYS} days. Use schedule_task.")
    await ctx.db.read(_check_room, ctx)
    words = f"waiting{' for a reply' * bool(for_reply)} until {time_in_words(end, zone)}"
    first = ctx.run.kind != sleeping.KIND  # Whoever asked must hear something.
    message = message.strip() or "I'll come back to this." * first
    sleep = sleeping.Sleep(exchange.entry.id, end, bool(for_reply), message, words)
    raise Suspend(partial(sleeping.park, ctx, sleep))


def _check_room(tx: Tx, ctx: Context) -> None:
    if not all(task.followed for task in children_of(tx, ctx.run.id)):
        raise ToolError("Sub-tasks have yet to report. End your turn to wait for them.")
    others = runs.c.channel_id == ctx.channel_id, runs.c.id != ctx.run.id
    if len(find_runs(tx, UNFINISHED, runs.c.kind == sleeping.KIND, *others)) >= MAX_TASKS:
        raise ToolError(f"This channel already has {MAX_TASKS} long tasks.")


def _woken(tx: Tx, ctx: Context, response: int) -> Output | None:
    run = ctx.run
    if not sleeping.wake_up(tx, ctx.services, run, response):
        return None
    now = wording.now(run.requester)
    if unfinished_in(tx, run.conversation_id)[1:]:  # It is heard next, as a steer.
        return Output(f"{now}. A message ended the wait. If it does not settle it, wait again.")
    said = hearing.load(tx, run).unheard(float("inf"))[-_LINES:]
    lines = "\n".join(wording.line(line, 1000) for line in said)
    meanwhile = f"Said here meanwhile:\n{lines}" if said else "Nothing was said here meanwhile."
    return Output(f"{now}. The time is up. {meanwhile}", sources=[line.id for line in said])


async def update_checklist(ctx: Context, done: Items, to_do: Items) -> str:
    """Show a long task's progress. Each call gives the whole list, and edits the same message."""
    marked = [("✅", item) for item in done] + [("⬜", item) for item in to_do]
    if not marked:
        raise ToolError("The list is empty.")
    post = Post("\n".join(f"- {box} {' '.join(item.split())}" for box, item in marked))
    address = Address(f"{ctx.run.key}-checklist", ctx.channel_id, ctx.place, ctx.run.id)
    await ctx.db.write(ctx.services.outbox.put, address, post)
    return "Shown."


def register(registry: Registry) -> None:
    def asked(ctx: Context) -> bool:
        return ctx.run.kind in ("mention", "follow_up", sleeping.KIND)

    rare = {"on_demand": True, "when": asked}
    registry.tool(step="Waiting", read_only=True, **rare)(wait)
    registry.tool(step="Updating the checklist", **rare)(update_checklist)
