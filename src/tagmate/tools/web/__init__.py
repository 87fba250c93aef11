"""Searching the web and reading its pages."""

from typing import Annotated

from pydantic import Field

from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Registry
from tagmate.runtime.tool import UNTRUSTED, Arguments
from tagmate.tools.web import guards
from tagmate.tools.web.addresses import MAX_URL, Reach, parse_url
from tagmate.tools.web.network import Network
from tagmate.tools.web.pages import Reader, download
from tagmate.tools.web.search import Search


def register(registry: Registry, network: Network | None = None) -> None:
    env, network = registry.settings.env, network or Network()
    reach = Reach(env.get("TAGMATE_FETCH_ALLOW", ""))
    search, reader = Search(env, network), Reader()
    outbound = {"read_only": True, "marks": (UNTRUSTED,)}

    async def guard_search(ctx: Context, arguments: Arguments) -> str | None:
        return await guards.exposed(ctx, "web_search")

    async def guard_fetch(ctx: Context, arguments: Arguments) -> str | None:
        url = parse_url(arguments["url"])
        # No name is looked up before approval: a DNS query carries data out too.
        reach.check_literal(url)
        return await guards.exposed(ctx, "fetch_url") or await guards.made_up(ctx, url)

    @registry.tool(step="Searching the web", detail="query", guard=guard_search, **outbound)
    async def web_search(
        ctx: Context, query: Annotated[str, Field(min_length=1, max_length=400)]
    ) -> str:
        """Search the web. Gives titles, URLs and snippets."""
        return await search.run(query)

    @registry.tool(step="Reading a web page", guard=guard_fetch, **outbound)
    async def fetch_url(ctx: Context, url: Annotated[str, Field(max_length=MAX_URL)]) -> str:
        """Read a web page as text. Use URLs exactly as people or results gave them: any other
        needs approval."""
        return await reader.read(await download(parse_url(url), reach, network))

    registry.on_stop(reader.close)
