"""Skills in a run: the index, those that load by themselves, and the tool that opens the rest."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated
from weakref import WeakKeyDictionary

import structlog
from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context
from tagmate.runtime.timers import TAGMATE
from tagmate.runtime.tool import Output, Tool, from_function
from tagmate.runtime.transcript import Transcript
from tagmate.skills import ledger, shelf
from tagmate.skills.matching import matching, nearest, register_shelf
from tagmate.skills.shelf import Found, Shelf, Skill
from tagmate.skills.tables import uses
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.messages import Line

log = structlog.get_logger()

DEMOTED_AFTER = 3  # Failures in a row.
MAX_LOADED = 2
MAX_LOADED_SIZE = 12_000  # Characters. A longer skill is pointed to, and the model decides.
_INDEX_SIZE = 1200
_PAGE = 40_000
_HEADING = (
    "# Skills\nThe team's procedures. One that fits a request is loaded for you; read any other "
    "with open_skill before you do its job."
)
_USE = upsert(uses).on_conflict_do_nothing()


@dataclass(frozen=True, slots=True)
class _View:
    files: tuple[Found, ...]
    usable: list[Skill]
    index: str


class Library:
    def __init__(self) -> None:
        self._views: dict[int, _View] = {}
        self._steps = WeakKeyDictionary[Transcript, _View]()
        self._tool = from_function(open_skill, read_only=True, step="Reading a skill")

    async def index(self, ctx: Context) -> str:
        index = (await self._view(ctx)).index
        return index if index and self._allowed(ctx) else ""

    async def tools(self, ctx: Context) -> Iterable[Tool]:
        return (self._tool,) if (await self._view(ctx)).usable else ()

    async def brief(self, ctx: Context, requests: Sequence[Line]) -> Output | None:
        usable = (await self._view(ctx)).usable
        if not usable or not self._allowed(ctx):
            return None
        asked = "\n".join(line.text for line in requests) or ctx.run.instruction
        if not (found := await matching(ctx, usable, asked)):
            return None
        return await ctx.db.write(_load, ctx, found)

    def _allowed(self, ctx: Context) -> bool:
        return ctx.rule(self._tool) != "deny"

    async def _view(self, ctx: Context) -> _View:
        """The folders are looked at once for each step, which has a transcript of its own."""
        if view := self._steps.get(ctx.transcript):
            return view
        view = self._views.get(ctx.channel_id)
        files = shelf.scan(ctx.services.settings.channels_dir, ctx.channel.folder)
        if view is None or view.files != files:
            found = Shelf({}, {})
            if files or view:
                found = await asyncio.to_thread(shelf.read, files, ctx.services.registry.redact)
                await ctx.db.write(register_shelf, ctx.channel_id, found)
            for problem in found.problems.values():
                log.warning("a skill can't be used", cause=problem)
            usable = [skill for skill in found.skills.values() if skill.usable]
            view = self._views[ctx.channel_id] = _View(files, usable, _index(usable))
        self._steps[ctx.transcript] = view
        return view


async def open_skill(
    ctx: Context,
    name: Annotated[str, Field(max_length=500)],
    file: Annotated[str, Field(max_length=500)] = "",
    page: Annotated[int, Field(ge=1)] = 1,
) -> Output:
    """Read a skill, or a file bundled with it. Words in place of a name search the skills."""
    here = await asyncio.to_thread(shelf.shelf_of, ctx.services, ctx.channel.folder)
    usable = [skill for skill in here.skills.values() if skill.usable]
    skill = next((s for s in usable if s.name == shelf.name_of(name)), None)
    if skill is None:
        near = [f"{s.name}: {s.content.description}" for s, _ in await nearest(ctx, usable, name)]
        return Output("\n".join(["No skill has that name." + " Nearest:" * bool(near), *near[:6]]))
    sources: Sequence[int] = ()
    if file:
        text = await asyncio.to_thread(shelf.read_bundled, skill, file)
    else:
        text = await asyncio.to_thread(_shown, skill)
        sources = await ctx.db.write(_opened, ctx, skill)
    if text[(page - 1) * _PAGE :] == "" and page > 1:
        raise ToolError("There is no such page.")
    more = f"\n[Goes on in page {page + 1}.]" * (len(text) > page * _PAGE)
    return Output(text[(page - 1) * _PAGE : page * _PAGE] + more, sources=sources)


def _load(tx: Tx, ctx: Context, found: Sequence[Skill]) -> Output | None:
    rows = ((skill, ledger.row_of(tx, ctx.channel_id, skill.name)) for skill in found)
    trusted = ((skill, row) for skill, row in rows if row.streak < DEMOTED_AFTER)
    transcript, texts, sources = ctx.transcript, [], []
    through = transcript.summary.body["through"] if transcript.summary else 0
    seen = [entry.body.get("text", "") for entry in transcript.entries if entry.id > through]
    for skill, row in islice(trusted, MAX_LOADED):
        if len(skill.content.body) > MAX_LOADED_SIZE:
            texts.append(f"The skill {skill.name} seems to fit. Read it with open_skill.")
            continue
        sources += _use(tx, ctx, skill, row)
        if not any(skill.content.body in text for text in seen):
            texts.append(_shown(skill))
    heading = "Team procedure for this kind of request. Follow it where it fits."
    return Output("\n\n".join((heading, *texts)), sources=sources) if texts else None


def _opened(tx: Tx, ctx: Context, skill: Skill) -> list[int]:
    return _use(tx, ctx, skill, ledger.row_of(tx, ctx.channel_id, skill.name))


def _use(tx: Tx, ctx: Context, skill: Skill, row: Row) -> list[int]:
    """Count one use for a run, however often it looks. Returns the skill's source messages."""
    if tx.run(_USE, {"run_id": ctx.run.id, "skill_id": row.id}):
        ledger.change_row(tx, row.id, uses=row.uses + 1, used_at=time.time())
    if skill.status != "active" and not skill.shared:
        with ledger.if_possible(tx):
            revival = ledger.edit(skill, status="active", reason="")
            ledger.commit(tx, ctx, TAGMATE.id, "revived", revival)
    return ledger.sources_of(tx, row.id)


def _shown(skill: Skill) -> str:
    files = shelf.bundled(skill)
    listed = f"\n\nIts files, for open_skill: {', '.join(files)}" * bool(files)
    return f"# Skill: {skill.name}\n{skill.content.body}{listed}"


def _index(skills: Sequence[Skill]) -> str:
    """With descriptions while they fit, then names only. Stale skills are the first to go."""
    live = sorted((s for s in skills if s.live), key=lambda s: s.status != "active")
    lines = [f"- {s.name}: {_gist(s.content.description)}" for s in live]
    if sum(map(len, lines)) > _INDEX_SIZE:
        names = ", ".join(skill.name for skill in live)
        if len(names) > _INDEX_SIZE:
            names = names[:_INDEX_SIZE].rpartition(", ")[0]
            names += f", and {len(live) - names.count(', ') - 1} more"
        lines = [names]
    return "\n".join((_HEADING, *lines)) if live else ""


def _gist(description: str) -> str:
    return description if len(description) <= 120 else f"{description[:120].rsplit(' ', 1)[0]}…"
