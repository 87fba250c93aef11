"""`budget`."""

import time

from tagmate.commands import limits
from tagmate.commands.limits import Standing
from tagmate.config.amounts import dollars, spelt
from tagmate.config.budget import Value
from tagmate.core.spelling import bare, code, phrase
from tagmate.governance.caps import DOLLAR, Balance
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

_NAME = r"(?:[\w`*\\-]{1,40}[\s:=]{1,3}){0,7}?"
_AMOUNT = r"[`*]{0,2}(?:(?:us)?[$€£] ?)?[0-9.][\w.,'’ $%/`*]{0,40}"


def describe(standing: Standing, whose: str = "This channel", *, installation: bool = True) -> str:
    """In Markdown. Without `installation`, it leaves out what is spent in other channels."""
    lines = [
        f"**{whose} {when}:** {tokens:,} tokens, {dollars(money / DOLLAR)}"
        for when, (tokens, money) in (("today", standing.today), ("this month", standing.month))
    ]
    shown = [b for b in standing.balances if installation or not b.cap.installation]
    shown.sort(key=lambda b: (b.cap.installation, b.cap.pot.personal, b.cap.pot.period))
    lines += ("**Limits:**", *(f"- {line(balance)}" for balance in shown))
    lines += (f"- One request: {cap.amount(cap.limit)}" for cap in standing.per_request)
    if daily := next((b.cap for b in shown if b.cap.pot.period == "day"), None):
        lines += ("", daily.resets(time.time()).replace("It resets", "The day ends"))
    if count := len(standing.waiting):
        lines.append(f"**Waiting at a limit:** {count} request{'s' * (count > 1)}")
    return "\n".join(lines)


def line(balance: Balance) -> str:
    cap = balance.cap
    who = cap.who.replace("The person asking", "One person")
    share = f"{100 * balance.used // balance.limit}%" if balance.limit else "100%"
    granted = f", with {cap.amount(balance.granted)} granted" * bool(balance.granted)
    used = f"{cap.figure(balance.used)} of {cap.amount(balance.limit)}"
    return f"{who}: {used} {cap.span} ({share}{granted})"


def changed(key: str, value: Value) -> str:
    return f"{code(key)} is now {'none' if value is None else spelt(value)}."


async def _show(ctx: Context) -> str:
    text = describe(await limits.standing(ctx), installation=not ctx.channel.shared)
    return text.replace("- One person:", "- You:")


async def _set(ctx: Context, amount: str, name: str = "") -> str:
    name = name.lower().strip().removesuffix(" to").replace("\\", "")
    return changed(*await limits.set_limit(ctx, name, amount))


async def _reset(ctx: Context, name: str) -> str:
    key = await limits.reset_limit(ctx, name.replace("\\", ""))
    return changed(key, getattr(ctx.config.budget, key))


async def _grant(ctx: Context, amount: str = "") -> str:
    written = bare(amount).lower().replace("more", "").replace("`", "").replace("*", "")
    return f"Granted. {line(await limits.grant(ctx, written.strip(), thread=ctx.place.thread))}."


def register(registry: Registry) -> None:
    add = registry.command
    add(phrase("budget|usage"), "budget", "Show what is used of each limit (also `usage`)")(_show)
    add(phrase("budget", "status|show"), "", "")(_show)
    limit = f"(?P<name>{_NAME})(?P<amount>{_AMOUNT}|none|unlimited)"
    summary = "Lower a limit (admins), or raise it (operator)"
    add(phrase("budget", "set", limit), "budget set <limit> <amount>", summary)(_set)
    summary = "Use the inherited limit (operator)"
    add(phrase("budget", "reset", r"(?P<name>[\w\\ -]{1,60})"), "budget reset <limit>", summary)(
        _reset
    )
    summary = "Allow more for now, such as `500k` or `$5` (operator)"
    add(phrase("budget", "grant", f"(?P<amount>{_AMOUNT})"), "budget grant <amount>", summary)(
        _grant
    )
    add(phrase("budget", "grant"), "", "")(_grant)
