"""Web search. A query goes to the one provider that is set, and never on to another."""

import asyncio
import html
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import orjson
from yarl import URL

from tagmate.core.errors import ConfigError, ToolError
from tagmate.tools.web.network import Network, read_body

BRAVE = "https://api.search.brave.com/res/v1/web/search"
MAX_HITS = 8
MAX_BYTES = 2_000_000
SECONDS = 20

_ADVERT = "https://duckduckgo.com/y.js"


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


class Search:
    def __init__(self, env: Mapping[str, str], network: Network) -> None:
        self._network = network
        self._searxng = env.get("SEARXNG_URL", "").strip().rstrip("/").removesuffix("/search")
        self._brave_key = env.get("BRAVE_API_KEY", "").strip()
        if self._searxng and not re.match(r"(?i)https?://[^/\s]", self._searxng):
            raise ConfigError("SEARXNG_URL must start with http:// or https://.")
        self._turn = asyncio.Lock()  # Free plans refuse queries that come side by side.

    async def run(self, query: str) -> str:
        try:
            async with self._turn, asyncio.timeout(SECONDS):
                hits = await self._find(query)
        except TimeoutError:
            raise ToolError(f"The search did not answer within {SECONDS} seconds.") from None
        shown = [
            f"{_plain(hit.title, 200)}\n{hit.url}\n{_plain(hit.snippet, 500)}".strip()
            for hit in hits
            if re.fullmatch(r"https?://\S{1,2000}", hit.url)
        ]
        # The query is not repeated: a URL in it would pass for one that was found.
        return "\n\n".join(shown[:MAX_HITS]) or "Nothing was found."

    async def _find(self, query: str) -> list[Hit]:
        try:
            if self._searxng:
                url = URL(f"{self._searxng}/search").with_query(q=query, format="json")
                hint = "Its settings must list `json` under `search.formats`."
                found = await self._ask("SearXNG", url, {}, hint)
                if not found["results"] and found.get("unresponsive_engines"):
                    raise ToolError("SearXNG got no answer from its engines.")
                return _hits(found["results"], "content")
            if self._brave_key:
                url = URL(BRAVE).with_query(q=query, count=MAX_HITS)
                key = {"X-Subscription-Token": self._brave_key}
                found = await self._ask("Brave", url, key, "Check BRAVE_API_KEY.")
                return _hits(found.get("web", {}).get("results", ()), "description")
        except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise ToolError("The search provider's answer was not a list of results.") from None
        return await asyncio.to_thread(_duckduckgo, query)

    async def _ask(self, provider: str, url: URL, headers: dict[str, str], hint: str) -> Any:
        addresses = await self._network.resolve(url)
        headers = headers | {"Accept": "application/json"}
        async with self._network.get(url, addresses, headers) as response:
            if response.status != 200:
                hint = hint if response.status in (401, 403, 422) else "Try again later."
                raise ToolError(f"{provider} answered with HTTP {response.status}. {hint}")
            return orjson.loads((await read_body(response, MAX_BYTES))[0])


def _hits(results: Any, snippet: str) -> list[Hit]:
    return [Hit(*(str(r.get(key) or "") for key in ("title", "url", snippet))) for r in results]


def _duckduckgo(query: str) -> list[Hit]:
    # Not `DDGS().text`, which asks every engine it has whenever the named one is switched off.
    from ddgs.engines.duckduckgo import Duckduckgo
    from ddgs.exceptions import DDGSException

    class Verbatim(Duckduckgo):
        """The library's own results unescape each URL, and cut it short at the first `&`."""

        result_type: Any = SimpleNamespace

        def post_extract_results(self, results: list[Any]) -> list[Any]:
            return results

    try:
        found = Verbatim(timeout=SECONDS).search(query, region="wt-wt")
    except DDGSException:
        raise ToolError("DuckDuckGo could not be reached.") from None
    if found is None:
        raise ToolError(
            "DuckDuckGo refused the search, as it does after many. Try again later. "
            "The operator can set SEARXNG_URL or BRAVE_API_KEY instead."
        )
    hits = (Hit(result.title, _unwrapped(result.href), result.body) for result in found)
    return [hit for hit in hits if not hit.url.startswith(_ADVERT)]


def _unwrapped(link: str) -> str:
    return URL(link).query.get("uddg", "") if link.startswith("//duckduckgo.com/l/") else link


def _plain(text: str, limit: int) -> str:
    return " ".join(html.unescape(re.sub(r"</?(?:strong|b)>", "", text)).split())[:limit]
