"""Searching what a channel has said and knows."""

from typing import Annotated

from pydantic import Field

from tagmate.core.chat import Place
from tagmate.core.checks import Check
from tagmate.core.errors import ToolError
from tagmate.recall import Hit
from tagmate.recall.reading import excerpt, lines_by_id, surroundings
from tagmate.runtime import embedders, wording
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import PRIVATE, Output
from tagmate.store.messages import Line

_HIT, _NEIGHBOUR, _OPENED = 700, 1000, 12_000  # Characters shown of each.
_REACH = 8


async def search_channel_history(
    ctx: Context,
    query: str = "",
    limit: Annotated[int, Field(ge=1, le=30)] = 10,
    around: str = "",
) -> Output:
    """Search this channel's past messages, facts and sources. Put any speaker or date in the
    query. Cite the links. To read a hit in full with its surroundings, give its id as `around`."""
    if around:
        return await _open(ctx, around.strip())
    asking = [ctx.run.message_id] if ctx.run.message_id else []
    hits = await ctx.services.search.find(
        ctx.channel_id, query, limit=limit, without=asking, zone=wording.zone(ctx.person)
    )
    ids = [hit.message_id for hit in hits if hit.message_id]
    lines = await ctx.db.read(lines_by_id, ctx.channel_id, ids)
    shown = []
    for hit in hits:
        if hit.message_id is None:
            shown.append(_document(hit, query))
        elif line := lines.get(hit.message_id):
            shown.append(_message(ctx, line._replace(text=excerpt(line.text, query, _HIT))))
    marks = [PRIVATE] if any(hit.kind == "source" for hit in hits) else []
    return Output("\n".join(shown) or "Nothing found.", sources=list(lines), marks=marks)


async def _open(ctx: Context, key: str) -> Output:
    lines = await ctx.db.read(surroundings, ctx.channel_id, key, _REACH)
    if not lines:
        raise ToolError("This channel has no message with that id.")
    shown = (_message(ctx, line, _OPENED if line.key == key else _NEIGHBOUR) for line in lines)
    return Output("\n".join(shown), sources=[line.id for line in lines])


def _message(ctx: Context, line: Line, limit: int = _NEIGHBOUR) -> str:
    """The id and link start a line of their own, which no message's text can."""
    link = ctx.platform.link(Place(ctx.channel, line.thread), line.key)
    return f"id {line.key} {link or ''}".rstrip() + f"\n{wording.line(line, limit)}"


def _document(hit: Hit, query: str) -> str:
    label = " ".join((hit.title or hit.key).split())[:200]
    return f"({hit.kind}) {label}: {wording.indented(excerpt(hit.text, query, _HIT))}"


def register(registry: Registry) -> None:
    registry.tool(step="Searching the channel", read_only=True)(search_channel_history)

    @registry.doctor
    async def check() -> list[Check]:
        return await embedders.check(registry.settings, registry.schemas)
