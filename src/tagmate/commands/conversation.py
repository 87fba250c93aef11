"""`reset`, `mute`, `unmute` and `stop`: the commands that act on a conversation."""

import time
from functools import partial

from sqlalchemy import select

from tagmate.commands import changes
from tagmate.core.spelling import phrase
from tagmate.runtime import controls
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import conversations, runs


def at_top_level(ctx: Context) -> bool:
    """Whether the command began a thread of its own, which so holds nothing to act on."""
    thread, asked = ctx.place.thread, ctx.run.message_id
    return any(line.id == asked and line.key == thread for line in ctx.transcript.thread)


async def _reset(ctx: Context) -> str:
    if at_top_level(ctx):
        return "Each new thread already starts fresh. To reset an old one, say `reset` in it."
    await changes.reset_conversation(ctx, ctx.place.thread, ctx.run.asked_at)
    if ctx.place.thread:
        return "Reset. I've put my working notes aside, and will read this thread afresh."
    return "Reset. We start fresh from here."


async def _set_muted(muted: bool, ctx: Context) -> str:
    if ctx.channel.kind == "dm" or not ctx.place.thread:
        return "Here I only answer what is addressed to me, so there is nothing to mute."
    threads, where = [ctx.place.thread], "this thread"
    if at_top_level(ctx):
        threads = await ctx.db.read(_own_threads, ctx, not muted)
        if not threads:
            return f"I'm {'following' if muted else 'muted in'} none of your recent threads here."
        where = f"your {len(threads)} recent threads" if threads[1:] else "your recent thread"
    await changes.set_muted(ctx, threads, muted)
    if muted:
        return f"Muted. In {where} I'll answer only when tagged, until `unmute`."
    return f"Unmuted. In {where} I'll answer follow-ups without a tag."


def _own_threads(tx: Tx, ctx: Context, muted: bool) -> list[str]:
    """Threads in which the person asked something, and that are recent enough to be followed."""
    c, since = conversations.c, time.time() - ctx.services.settings.tagmate_follow_up_hours * 3600
    query = select(c.thread).join_from(conversations, runs, runs.c.conversation_id == c.id)
    theirs = (c.channel_id == ctx.channel_id) & (runs.c.requester_id == ctx.run.requester.id)
    live = (c.lane == "") & (c.muted == muted) & ((c.replied_at > since) | UNFINISHED)
    return [row.thread for row in tx.all(query.where(theirs, live).distinct())]


async def _stop(ctx: Context) -> str:
    """Intake acts on the plain word. This gets it when it is bold, quoted or code."""
    where, who = (ctx.services, ctx.channel_id), (ctx.person, ctx.run.asked_at)
    if at_top_level(ctx):
        if await ctx.db.write(controls.stop_own, *where, *who):
            return "Stopped your requests here."
    elif await ctx.db.write(controls.stop_thread, *where, ctx.place.thread, *who):
        return ""
    return "Nothing is running here."


def register(registry: Registry) -> None:
    add = registry.command
    here = "this thread|this conversation|this chat|thread|conversation|here"

    def word(name: str) -> str:
        return f"{phrase(name)}|{phrase(name, here)}"

    add(phrase("stop|cancel"), "stop", "Stop the work in this thread")(_stop)
    add(word("reset"), "reset", "Start this conversation afresh")(_reset)
    add(word("mute"), "mute", "Answer in this thread only when tagged")(partial(_set_muted, True))
    add(word("unmute"), "unmute", "Answer untagged follow-ups again")(partial(_set_muted, False))
