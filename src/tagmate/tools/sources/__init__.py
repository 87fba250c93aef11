"""Sources: folders, git repositories and MFS scopes that a channel can search, list and read."""

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import delete

from tagmate.core.checks import Check
from tagmate.recall import remove_documents
from tagmate.runtime.context import Context
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.plugins import Registry
from tagmate.runtime.services import Services
from tagmate.runtime.tool import PRIVATE, Output, Tool
from tagmate.store.database import Tx
from tagmate.tools.sources.browsing import list_source, read_source
from tagmate.tools.sources.definitions import Sources, given
from tagmate.tools.sources.indexing import KIND, files
from tagmate.tools.sources.library import Library
from tagmate.tools.sources.survey import check_all


def register(registry: Registry) -> None:
    registry.add_policy("source", Sources)
    offer = {"read_only": True, "marks": (PRIVATE,), "when": _has_sources}
    registry.tool(step="Listing a source", **offer)(list_source)
    registry.tool(step="Reading a source", **offer)(read_source)
    registry.eraser(_erase)
    library: Library

    @registry.on_start
    async def start(services: Services) -> None:
        nonlocal library
        library = registry.parts[Library] = Library(services)
        services.search.screen = library.screen
        if services.serving:
            services.tasks.start(library.keep_fresh(), "keep sources fresh")

    @registry.section
    async def sources(ctx: Context) -> str:
        if not (found := given(ctx.config, ctx.channel)):
            return ""
        library.want(ctx.channel_id, found)
        names = ", ".join(found)
        return f"Sources here, which search_channel_history also searches: {names}. Cite paths."

    @registry.result_filter
    async def admit_gaps(ctx: Context, tool: Tool, output: Output) -> Output:
        if tool.name == "search_channel_history" and (names := library.unready(ctx.channel_id)):
            note = f"[Still being indexed, so list and read them too: {', '.join(names)}.]"
            return replace(output, text=f"{output.text}\n{note}")
        return output

    @registry.doctor
    async def check() -> Iterable[Check]:
        return await check_all(registry)


def _erase(tx: Tx, services: Services, gone: Erasure) -> None:
    """A channel that still names a source indexes it afresh."""
    if gone.whole:
        tx.run(delete(files).where(files.c.channel_id == gone.channel_id))
        remove_documents(tx, gone.channel_id, KIND)


def _has_sources(ctx: Context) -> bool:
    return bool(given(ctx.config, ctx.channel))
