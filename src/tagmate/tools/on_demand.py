"""Rarely used tools cost the prompt a few words each, until the model loads them."""

import re
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated

from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import Output, Tool, from_function

MAX_NAMED = 16  # In one call. The transcript keeps only the latest few dozen loaded.
MAX_FOUND = 6
_LINE = 240  # Characters of tool names for one server.

Summaries = tuple[tuple[str, str], ...]


async def load_tools(ctx: Context, query: Annotated[str, Field(max_length=2000)]) -> Output:
    """Load more tools, by exact names or by words to search for. Available:"""
    tools = await _loadable(ctx)
    found = _named(query, tools)[:MAX_NAMED] or _search(query, tools)[:MAX_FOUND]
    if not found:
        raise ToolError(
            "No tool that can be loaded matches. You may have it already; if not, try other "
            "words or a listed name."
        )
    names = [tool.name for tool in found]
    return Output(f"Loaded: {', '.join(names)}.", unlocks=names)


def register(registry: Registry) -> None:
    plain = from_function(load_tools, step="Loading tools", read_only=True)
    listing = ContextVar("listing", default=False)
    described = lru_cache(256)(partial(_described, plain))

    @registry.toolset
    async def offer(ctx: Context) -> Iterable[Tool]:
        if listing.get():  # `all_tools` asks every toolset, this one too.
            return ()
        token = listing.set(True)
        try:
            tools = await _loadable(ctx)
        finally:
            listing.reset(token)
        return (described(tuple((t.name, t.spec.description) for t in tools)),) if tools else ()


async def _loadable(ctx: Context) -> list[Tool]:
    tools = (await ctx.all_tools()).values()
    return [tool for tool in tools if tool.on_demand and ctx.rule(tool) != "deny"]


def _described(plain: Tool, tools: Summaries) -> Tool:
    """Loading changes nothing here, so the text stays the same for the provider's cache."""
    lines = [plain.spec.description]
    servers: dict[str, list[str]] = {}
    for name, description in sorted(tools):
        prefix, short = _split(name)
        if prefix:
            servers.setdefault(prefix, []).append(short)
        else:
            lines.append(f"{name}: {_gist(description)}")
    lines += (f"{prefix}*: {_sample(names)}" for prefix, names in servers.items())
    return replace(plain, spec=replace(plain.spec, description="\n".join(lines)))


def _split(name: str) -> tuple[str, str]:
    """A connector's prefix, if the name has one, and the rest."""
    found = re.match(r"mcp__.+?__", name)
    return (found[0], name[found.end() :]) if found else ("", name)


def _gist(description: str) -> str:
    clause = re.split(r"[.:;]\s| \(|\n", description, maxsplit=1)[0].rstrip(".")
    return clause if len(clause) <= 60 else clause[:60].rpartition(" ")[0].rstrip(",") + "…"


def _sample(names: Sequence[str]) -> str:
    """All the names if they fit a line; else some from across the whole list."""
    every = -(-len(", ".join(names)) // _LINE) or 1
    shown = ", ".join(names[::every])
    return shown if every == 1 else f"{len(names)} tools, such as {shown}"


def _named(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Tools that the query names in full, or without their prefix if it holds only names."""
    words = set(re.findall(r"[\w-]+", query.lower()))
    full = [tool for tool in tools if tool.name.lower() in words]
    bare = [tool for tool in tools if tool not in full and _split(tool.name)[1].lower() in words]
    known = {t.name.lower() for t in full} | {_split(t.name)[1].lower() for t in bare}
    return full + bare if full or words <= known else []


def _search(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Best first. A word counts for more in a name, and for less the more tools have it."""
    texts = [(_words(tool.name), _words(tool.spec.description)) for tool in tools]
    scores = [0.0] * len(tools)
    for word in _words(query):
        hits = [3 * (word in name) + (word in about) for name, about in texts]
        spread = sum(map(bool, hits)) ** 0.5 or 1
        scores = [score + hit / spread for score, hit in zip(scores, hits, strict=True)]
    ranked = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [tool for score, tool in ranked if score]


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    words = re.findall(r"[^\W_]+", spaced)
    return {re.sub(r"(?<=\w{3})(?:ing|ed|e?s|e)$", "", word) for word in words}
