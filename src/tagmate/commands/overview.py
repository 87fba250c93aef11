"""`help` and `settings`."""

import time
from collections import Counter

from tagmate.commands.conversation import at_top_level
from tagmate.commands.model import describe
from tagmate.commands.tools import RULES, lapsed_rules, rules_here
from tagmate.core.spelling import code, phrase
from tagmate.governance import approvals, ledger
from tagmate.governance.caps import Payer, Pot
from tagmate.runtime import wording
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.store.channels import find_conversation
from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED, Run, find_runs
from tagmate.store.schema import runs

MAX_RUNS_SHOWN = 10
_WORK = {"mention": "request", "follow_up": "request", "task": "sub-task"}
# Commands by their first words, the most needed first. Any other plugin's come last.
_GROUPS = {
    "Conversation": ("stop", "reset", "mute", "unmute", "settings", "help"),
    "Memory": ("memory",),
    "Schedules and initiative": ("schedules", "ambient"),
    "Privacy": ("privacy", "opt"),
    "Skills": ("skills",),
    "Model and tools": ("model", "effort", "fast", "tools", "mcp"),
    "Budget and set-up": ("budget", "timezone", "console"),
}


async def _help(ctx: Context) -> str:
    """A command with no usage is another spelling of one that has."""
    lines: dict[str, list[str]] = {}
    for command in ctx.services.registry.commands:
        if command.usage:
            line = f"- {code(command.usage)}: {command.summary}"
            lines.setdefault(command.usage.split()[0], []).append(line)
    groups = {
        title: [line for word in words for line in lines.pop(word, ())]
        for title, words in _GROUPS.items()
    }
    groups["More"] = [line for rest in lines.values() for line in rest]
    parts = ("\n".join((f"**{title}**", *listed)) for title, listed in groups.items() if listed)
    return "\n\n".join(("Tag me and ask in your own words, or give one of these commands.", *parts))


async def _settings(ctx: Context) -> str:
    rules = await rules_here(ctx)
    counts = Counter(rules.values())
    tools = ", ".join(f"{counts[rule]} {label}" for rule, label in RULES.items() if counts[rule])
    used, muted, work = await ctx.db.read(_state, ctx)
    lines = [
        f"**Model:** {describe(ctx, 'model')}",
        f"**Thinking effort:** {describe(ctx, 'thinking')}",
        f"**Tools:** {tools or 'none'} (`tools` lists them)",
        *lapsed_rules(ctx, rules),
        f"**Tokens today:** {used:,} of {ctx.config.budget.max_tokens_per_day:,}",
    ]
    if ctx.place.thread and not at_top_level(ctx):
        lines.append(f"**This thread:** {'muted' if muted else 'not muted'}")
    lines.append(f"**Work:** {len(work) or 'nothing running or waiting'}")
    lines += (_work_line(ctx, run, state) for run, state in work[:MAX_RUNS_SHOWN])
    return "\n".join(lines)


def _state(tx: Tx, ctx: Context) -> tuple[int, bool, list[tuple[Run, str]]]:
    used, _ = ledger.spent(tx, Payer.at(tx, ctx.channel_id), Pot("day"))
    conversation = find_conversation(tx, ctx.channel_id, ctx.place.thread)
    found = find_runs(tx, runs.c.channel_id == ctx.channel_id, UNFINISHED, runs.c.kind != "command")
    work = [(run, _doing(tx, run)) for run in found]
    return used, bool(conversation and conversation.muted), work


def _doing(tx: Tx, run: Run) -> str:
    if run.state == "waiting" and (pending := approvals.pending_for(tx, run)):
        return f"waiting for approval to use {code(pending[0].tool)}"
    return (run.state == "waiting" and run.result) or run.state


def _work_line(ctx: Context, run: Run, state: str) -> str:
    what = f"{wording.name(run.requester.name)}'s {_WORK.get(run.kind, run.kind.replace('_', ' '))}"
    if link := run.place.thread and ctx.platform.link(run.place, run.place.thread):
        what = f"[{what}]({link})"
    minutes = int(time.time() - run.asked_at) // 60
    return f"- {what}: {state}" + (f", asked {minutes} min ago" if minutes > 0 else "")


def register(registry: Registry) -> None:
    registry.command(phrase("help|commands"), "help", "Show this list")(_help)
    summary = "Show this channel's settings, work and tokens (also `status`)"
    registry.command(phrase("settings|status"), "settings", summary)(_settings)
