"""The tools that list and read a channel's sources."""

import asyncio
import re
from typing import Annotated

from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context
from tagmate.tools.decoding import caveat
from tagmate.tools.sources.definitions import Source, SourceError, given
from tagmate.tools.sources.mfs import Mfs, within
from tagmate.tools.sources.survey import open_tree

# A longer result would be copied to the workspace, and outlast its source there.
PAGE_LINES, PAGE_CHARACTERS = 400, 11_000

Where = Annotated[str, Field(max_length=2000)]
Position = Annotated[int, Field(ge=1, le=10**9)]


async def list_source(ctx: Context, path: Where = "", start: Position = 1) -> str:
    """List a folder of a source, such as `name/folder`."""
    if not path.strip(" /."):
        return "\n".join(f"{name}/" for name in given(ctx.config, ctx.channel))
    source, rest = _resolve(ctx, path)
    registry = ctx.services.registry
    if source.mfs:
        mfs = Mfs(source, registry)
        names = await mfs.listing(rest) if rest else mfs.scopes
    else:
        entries = await asyncio.to_thread(lambda: open_tree(source, registry).listing(rest))
        names = [
            f"{source.name}/{path}" + ("" if path.endswith("/") else f" ({size:,} bytes)")
            for path, size, _ in entries
        ]
    page = names[start - 1 : start - 1 + PAGE_LINES]
    while len(page) > 1 and sum(map(len, page)) > PAGE_CHARACTERS:
        page.pop()
    if (end := start - 1 + len(page)) < len(names):
        page.append(f"[{len(names) - end:,} more. Go on with start={end + 1}.]")
    return "\n".join(page) or "Nothing is there."


async def read_source(ctx: Context, path: Where, line: Position = 1, column: Position = 1) -> str:
    """Read a page of a source's file, such as `name/folder/file.md`."""
    if cited := re.fullmatch(r"(.+):([1-9]\d{0,8})", path.strip()):  # As a hit names it.
        path, line = cited[1], line if line > 1 else int(cited[2])
    source, rest = _resolve(ctx, path)
    registry = ctx.services.registry
    if source.mfs:
        text = await Mfs(source, registry).read(rest, line, PAGE_LINES + 1)
        return _page(_lines(text), line, column)
    content = await asyncio.to_thread(lambda: open_tree(source, registry).read(rest))
    if content.text is None:
        raise ToolError("That file is not text.")
    page = _page(_lines(content.text)[line - 1 :], line, column)
    return page + caveat(page)


def _resolve(ctx: Context, path: str) -> tuple[Source, str]:
    ctx.reload()  # The run may be older than the file.
    sources, path = given(ctx.config, ctx.channel), path.strip()
    name, _, rest = path.lstrip("/").partition("/")
    if source := sources.get(name.lower()):
        return source, rest
    for source in sources.values():
        try:
            uri = path.partition("#{")[0].rstrip("/")
            if source.mfs and within(uri, Mfs(source, ctx.services.registry).scopes):
                return source, path
        except SourceError:
            continue
    raise ToolError(f"Start the path with one of this channel's sources: {', '.join(sources)}.")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _page(lines: list[str], first: int, column: int) -> str:
    shown: list[str] = []
    room = PAGE_CHARACTERS
    for number, line in enumerate(lines, first):
        line = line if shown else line[column - 1 :]
        if shown and (len(line) > room or len(shown) == PAGE_LINES):
            return "\n".join([*shown, f"[Go on with line={number}.]"])
        if len(line) > room:
            return f"{number}\t{line[:room]}\n[Go on with line={number}, column={column + room}.]"
        shown.append(f"{number}\t{line}")
        room -= len(shown[-1]) + 1
    return "\n".join(shown) or f"The file ends before line {first}."
