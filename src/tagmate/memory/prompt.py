"""Facts in the prompt. The standing part changes only when a fact does, so it stays cached."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from pydantic import Field

from tagmate.config.policy import Section
from tagmate.memory import file, rows
from tagmate.memory.markdown import outline
from tagmate.memory.rows import Fact
from tagmate.runtime import wording
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.tool import Output
from tagmate.runtime.transcript import Transcript
from tagmate.store.database import Tx
from tagmate.store.messages import Line

_RELEVANT, _RELEVANT_CHARS = 12, 3000


class Policy(Section):
    """`[memory]` in tools.toml."""

    curate: bool = True
    prompt_chars: int = Field(default=6000, ge=500, le=200_000)


_DEFAULTS = Policy()


def policy(scope: Scope) -> Policy:
    return scope.config.table("memory", _DEFAULTS)


def fitting(facts: Iterable[Fact], room: int) -> list[Fact]:
    """As many as fit, taken in the order given."""
    chosen, topics = [], {""}
    for fact in facts:
        size = len(fact.text) + 3 + (fact.topic not in topics) * (len(fact.topic) + 4)
        if size <= room:
            room -= size
            chosen.append(fact)
            topics.add(fact.topic)
    return chosen


@dataclass(frozen=True, slots=True)
class _View:
    stamp: tuple[file.Stamp, list[str], int] | None
    revisions: object
    text: str
    left_out: frozenset[int]


class Views:
    """Each channel's standing text. While nothing changes, a step only looks at two files."""

    def __init__(self) -> None:
        self._views: dict[int, _View] = {}
        self._steps = WeakKeyDictionary[Transcript, _View]()

    async def section(self, ctx: Context) -> str:
        return (await self._view(ctx)).text

    async def briefing(self, ctx: Context, requests: Sequence[Line]) -> Output | None:
        """Of the facts that don't fit, those that bear on the request follow it."""
        left_out = (await self._view(ctx)).left_out
        asked = " ".join(line.text for line in requests) or ctx.run.instruction
        if not left_out or not asked:
            return None
        hits = await ctx.services.search.rank(ctx.channel_id, "fact", asked, 3 * _RELEVANT)
        numbers = [int(hit.key) for hit in hits if int(hit.key) in left_out][:_RELEVANT]
        return await ctx.db.read(_note, numbers) if numbers else None

    async def _view(self, ctx: Context) -> _View:
        """One look for each step, which has a transcript of its own."""
        if (view := self._steps.get(ctx.transcript)) is None:
            view = self._steps[ctx.transcript] = await self._look(ctx)
        return view

    async def _look(self, ctx: Context) -> _View:
        found = file.stamp(ctx.services.settings, ctx.channel.folder)
        on, room = rows.shelves(ctx.channel_id, ctx.channel), policy(ctx).prompt_chars
        view, stamp = self._views.get(ctx.channel_id), (found, on, room)
        if view and view.stamp == stamp:
            return view
        # The stamp is from before the reading, so a change meanwhile is seen next time.
        if found.file and not (view and view.stamp and view.stamp[0].file == found.file):
            await file.sync(ctx.services, ctx.channel_id)
        view = replace(await ctx.db.read(_load, on, room, view), stamp=stamp)
        self._views[ctx.channel_id] = view
        return view


def _load(tx: Tx, on: Sequence[str], room: int, old: _View | None) -> _View:
    revisions = [room, *((shelf, rows.revision(tx, shelf)) for shelf in on)]
    if old and old.revisions == revisions:
        return old
    known = rows.in_state(tx, on)
    own = [fact for fact in known if not fact.workspace_wide]
    # What people asked for outranks what was picked up, and newer outranks older. One edit of
    # the file is taken from its top.
    first = {fact.change: fact.version for fact in sorted(own, key=lambda fact: -fact.version)}
    ranked = sorted(own, key=lambda f: (f.via == "curation", -first[f.change], f.id))
    shown = sorted(fitting(ranked, room))
    parts = []
    if everywhere := outline(fact for fact in known if fact.workspace_wide):
        parts.append(f"# Workspace memory\n{everywhere}")
    if own:
        more = "\n(There are more facts. Search for them.)" * (len(shown) < len(own))
        parts.append(f"# Memory\nWhat you have learned in this channel:\n{outline(shown)}{more}")
    left_out = frozenset(fact.id for fact in own) - {fact.id for fact in shown}
    return _View(None, revisions, "\n\n".join(parts), left_out)


def _note(tx: Tx, numbers: Sequence[int]) -> Output:
    known = {fact.id: fact for fact in rows.by_ids(tx, numbers) if fact.state == "active"}
    found = [known[number] for number in numbers if number in known]
    clipped = (fact._replace(text=wording.clip(fact.text, 1500)) for fact in found)
    shown = fitting(clipped, _RELEVANT_CHARS)
    text = f"From your memory, in case it helps:\n{outline(shown)}"
    return Output(text, sources=rows.sources_of(tx, *shown))
