"""The `memory` chat command. "memory usage is high" is a request for the agent, not a command."""

import re
from functools import partial

from tagmate.core.chat import Place
from tagmate.core.errors import TagmateError
from tagmate.core.spelling import MARK
from tagmate.memory import changes, rows, telling
from tagmate.memory.changes import Origin, Which
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry

_PAGE = 30
_GAP = rf"{MARK}:?\s{{1,8}}"
_NUMBER = rf"{MARK}#?(?P<number>\d{{1,9}})"
_NUMBERS = r"(?P<numbers>[`#]{0,2}\d(?:[\d\s,#`&]|and(?= [`#]{0,2}\d)){0,2000})"
_TEXT = r"(?P<text>\S.*)"
_SEVERAL = re.compile(r"(?i)(?:all|everything|it|that|this|#?\d+ ?(?:-|–|to) ?#?\d+)[.!]*")


async def _list(ctx: Context, text: str = "") -> str:
    found = await changes.listing(ctx)
    words = text.strip("`*_ .?!").casefold()
    page, words = (max(int(words), 1), "") if re.fullmatch(r"\d{1,3}", words) else (1, words)
    facts = rows.holding(found.facts, words)
    lines = [f"- {telling.line(fact)}" for fact in facts[(page - 1) * _PAGE : page * _PAGE]]
    notes = []
    if not lines:
        notes.append("No such facts." if found.facts else "I remember nothing here yet.")
    if (more := len(facts) - page * _PAGE) > 0:
        how = "add more words" if words else f"`memory list {page + 1}`, or `memory list <words>`"
        notes.append(f"{more} more: {how}.")
    if found.waiting:
        notes.append(f"{len(found.waiting)} waiting for `memory review`.")
    if found.problem:
        notes.append(f"⚠️ {found.problem}")
    return "\n\n".join(filter(None, ("\n".join(lines), " ".join(notes))))


async def _add(workspace: bool, ctx: Context, text: str) -> str:
    added = await changes.remember(ctx, _typed(ctx, text), _origin(ctx), workspace=workspace)
    return telling.remembered(*added)


async def _correct(ctx: Context, number: str, text: str) -> str:
    fact = await changes.correct(ctx, int(number), _typed(ctx, text), _origin(ctx))
    return telling.outcome("Corrected", [fact])


async def _forget(ctx: Context, numbers: str = "", text: str = "") -> str:
    words = _typed(ctx, text).strip('"“”')
    if _SEVERAL.fullmatch(words):  # Some fact may happen to hold these very words.
        raise TagmateError("List the facts' numbers, as in `memory forget 12 13`.")
    which: list[Which] = [*_numbers(numbers)] or [words]
    return telling.outcome("Forgot", await changes.forget(ctx, which))


async def _undo(ctx: Context, number: str = "") -> str:
    return telling.outcome("Undone", await changes.undo(ctx, int(number) if number else None))


async def _history(ctx: Context, number: str = "") -> str:
    lines = []
    for fact, sources in await changes.history(ctx, int(number) if number else None):
        links = (ctx.platform.link(Place(ctx.channel, m.thread), m.key) for m in sources[:3])
        lines.append(f"- {telling.version(fact)}" + "".join(f" [source]({x})" for x in links if x))
    return "\n".join(lines) or "Nothing has been remembered here yet."


async def _review(ctx: Context) -> str:
    if not (waiting := (await changes.listing(ctx)).waiting):
        return "Nothing is waiting for review."
    lines = "\n".join(f"- {telling.proposal(*pair)}" for pair in waiting[:_PAGE])
    more = f" {len(waiting) - _PAGE} more follow." * (len(waiting) > _PAGE)
    return f"{lines}\n\nSay `memory approve <numbers>` or `memory reject <numbers>`.{more}"


async def _decide(approve: bool, ctx: Context, numbers: str) -> str:
    facts = await changes.review(ctx, _numbers(numbers), approve=approve)
    return telling.outcome("Approved" if approve else "Rejected", facts)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _typed(ctx: Context, text: str) -> str:
    """Without the closing half of any formatting around the whole command."""
    whole = ctx.run.instruction
    opening = whole[: len(whole) - len(whole.lstrip("`*_~"))]
    unclosed = opening and opening not in whole[len(opening) : -len(text)]
    return text.removesuffix(opening[::-1]) if unclosed else text


def _origin(ctx: Context) -> Origin:
    return Origin(messages=[ctx.run.message_id] if ctx.run.message_id else [])


def _said(verb: str, rest: str = "", optional: bool = False) -> str:
    rest = rest and f"(?:{_GAP}{rest}){'?' * optional}"
    return rf"{MARK}memory{_GAP}{MARK}(?:{verb}){rest}[.!?]?{MARK}"


def register(registry: Registry) -> None:
    add = registry.command
    add(f"{MARK}memory{MARK}", "memory", "List what I remember here")(_list)
    add(_said("list|show", _TEXT, True), "", "")(_list)
    add(_said("add", _TEXT), "memory add <fact>", "Remember a fact")(partial(_add, False))
    usage = "memory correct <number> <fact>"
    add(_said("correct|edit", _NUMBER + _GAP + _TEXT), usage, "Correct a fact")(_correct)
    add(_said("forget|delete|remove", _NUMBERS), "memory forget <numbers>", "Forget facts")(_forget)
    add(_said("forget", _TEXT), "", "")(_forget)
    add(_said("undo", _NUMBER, True), "memory undo", "Take back the last change to memory")(_undo)
    add(_said("history", _NUMBER, True), "memory history", "Show who changed what")(_history)
    add(_said("review"), "memory review", "Show the facts that wait for approval")(_review)
    add(_said("approve", _NUMBERS), "", "")(partial(_decide, True))
    add(_said("reject", _NUMBERS), "", "")(partial(_decide, False))
    summary = "Remember a fact in every channel (admins)"
    add(_said("share", _TEXT), "memory share <fact>", summary)(partial(_add, True))
