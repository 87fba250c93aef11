"""`tools`: what the teammate may use in this channel."""

import difflib
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import get_args

from tagmate.commands import changes
from tagmate.config.policy import Rule
from tagmate.core.chat import Place
from tagmate.core.errors import TagmateError
from tagmate.core.spelling import bare, code, nearly, phrase
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Tool
from tagmate.runtime.transcript import Transcript
from tagmate.store.runs import Run

RULES: dict[Rule, str] = {"allow": "allowed", "ask": "asked about first", "deny": "denied"}
MAX_LISTED = 60  # For each rule.

_USAGE = "Write `tools allow <name>`, `tools ask <name>`, `tools deny <name>` or `tools reset`."
_VERBS = "|".join(get_args(Rule))
_WRONG_VERB = f"{nearly(*RULES, 'reset')}|enable|disable|block|add|remove"
# Several words are a sentence, unless each has the underscore of a tool's name.
_NAME = r"(?=[^\s,]{0,80}_)[^\s,]{1,100}+"
_NAMES = rf"{_NAME}(?:(?:,?\s{{1,4}}(?:and\s)?|,){_NAME}){{1,30}}|\S{{1,300}}"


async def tools_here(scope: Scope) -> list[Tool]:
    """Those of an ordinary request: a command's own run is offered fewer."""
    run = Run.imagined(scope.channel_id, Place(scope.channel), scope.person)
    ordinary = Context.of(scope.services, run, Transcript(run, (), ()))
    tools = scope.services.registry.tools | await ordinary.all_tools()
    return [tools[name] for name in sorted(tools)]


async def rules_here(ctx: Context) -> dict[str, str]:
    return {tool.name: ctx.rule(tool) for tool in await tools_here(ctx)}


async def _show(ctx: Context) -> str:
    rules, lines = await rules_here(ctx), []
    for rule, label in RULES.items():
        if names := [name for name in rules if rules[name] == rule]:
            more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
            lines.append(f"**{label.capitalize()}:** {code(*names[:MAX_LISTED])}{more}")
    lines = lines or ["No tools are installed."]
    return "\n".join((*lines, *lapsed_rules(ctx, rules)))


def lapsed_rules(ctx: Context, known: Collection[str]) -> list[str]:
    """A warning for each rule in a file that nearly names a tool, and so restricts nothing."""
    layers, lines = (ctx.config.inherited, ctx.config.own), []
    names = {spelt.lower() for name in known for spelt in (name, name.split("__", 2)[-1])}
    for name in sorted({name for layer in layers for name in layer.sections.get("tools", ())}):
        if not _matching(name, names) and (close := difflib.get_close_matches(name, names, 1, 0.8)):
            lines.append(f"⚠️ The rule for {code(name)} fits no tool. Did you mean {code(*close)}?")
    return lines[:MAX_LISTED]


async def _set(ctx: Context, verb: str, names: str) -> str:
    rule = next(rule for rule in RULES if rule == verb.lower())
    known = await rules_here(ctx)
    bold = bool(re.search(r"(?:^|\s)\W?\*\w", ctx.run.instruction))
    words = [word for word in re.split(r"[\s,]+", names) if word and word.lower() != "and"]
    targets = [tool_meant(word, known, bold) for word in words]
    if not targets:
        raise TagmateError(_USAGE)
    for target in targets:
        await changes.set_tool_rule(ctx, target, rule)
    now = await rules_here(ctx)
    kept = [n for t in targets for n in _matching(t, now) if now[n] != rule]
    others = f" Other rules still decide for {code(*kept[:MAX_LISTED])}." if kept else ""
    return f"{code(*targets)}: now {RULES[rule]} in this channel.{others}"


def tool_meant(word: str, known: Collection[str], bold: bool = False) -> str:
    """The tool or pattern that a word names. A rule for no tool would lapse unnoticed."""
    name = bare(word)
    if not bold and (pattern := re.search(r"(?:[a-z][\w*-]*)?\*[\w-]*", word, re.IGNORECASE)):
        if _matching(pattern[0], known):
            return pattern[0].lower()
    elif found := _matching(name, known) or _matching(f"mcp__*__{name}", known):
        if len(found) > 1:
            raise TagmateError(f"Which one? {code(*found[:MAX_LISTED])}")
        return found[0]
    close = difflib.get_close_matches(name.lower(), known, 3)
    hint = f"Did you mean {code(*close)}?" if close else "`tools` lists them."
    raise TagmateError(f"No tool here is called {code(name or word)}. {hint}")


def _matching(pattern: str, known: Collection[str]) -> list[str]:
    return [name for name in known if fnmatchcase(name.lower(), pattern.lower())]


async def _reset(ctx: Context) -> str:
    await changes.reset_tool_rules(ctx)
    return f"This channel's own tool rules are gone.\n{await _show(ctx)}"


async def _near_miss(ctx: Context) -> str:
    raise TagmateError(_USAGE)


def register(registry: Registry) -> None:
    add = registry.command
    add(phrase("tools"), "tools", "List the tools and their rules")(_show)
    add(phrase("tools", "list|status"), "", "")(_show)
    add(
        phrase("tools?", f"(?P<verb>{_VERBS})", f"(?P<names>{_NAMES})"),
        "tools allow|ask|deny <name>",
        "Set a tool's rule (admins)",
    )(_set)
    add(phrase("tools?", "reset"), "tools reset", "Use the inherited rules (admins)")(_reset)
    slips = phrase("tools", _WRONG_VERB), phrase("tools?", _WRONG_VERB, _NAME)
    add("|".join(slips), "", "")(_near_miss)
