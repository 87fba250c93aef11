"""An MFS server, which keeps its own index. It enforces no scopes, so every URI is checked here."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, zip_longest
from typing import Any
from urllib.parse import unquote

import orjson

from tagmate.core.search import Hit
from tagmate.runtime.plugins import Registry
from tagmate.tools.sources.definitions import Source, SourceError
from tagmate.tools.sources.hiding import is_hidden, without_secrets
from tagmate.tools.sources.tree import NOT_THERE
from tagmate.tools.web.network import read_body

MAX_ANSWER_BYTES = 8 << 20
_SECONDS = 15


def within(uri: str, scopes: list[str]) -> bool:
    """MFS resolves `..` itself, and reads any file that it is asked for."""
    for scope in scopes:
        if f"{uri}/".startswith(f"{scope}/"):
            names = unquote(uri[len(scope) :]).replace("\\", "/").split("/")[1:]
            if not any(name in ("", ".", "..") or is_hidden(name) for name in names):
                return True
    return False


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError):
        raise SourceError("MFS gave an answer of an unknown form. Check MFS_URL.") from None


class Mfs:
    def __init__(self, source: Source, registry: Registry) -> None:
        env = registry.settings.env
        self._name, self._clean = source.name, registry.clean
        self._url, self._token = env.get("MFS_URL", "").strip().rstrip("/"), env.get("MFS_TOKEN")
        allowed = _scopes(env.get("MFS_ALLOWED_SCOPES", "").split(","))
        if not self._url.startswith(("http://", "https://")) or not allowed:
            raise SourceError(
                "Set MFS_URL, such as http://127.0.0.1:13619, and MFS_ALLOWED_SCOPES."
            )
        self.scopes = allowed if isinstance(source.mfs, bool) else _scopes(list(source.mfs))
        for scope in self.scopes:
            if not within(scope, allowed):
                raise SourceError(f"{scope} is outside MFS_ALLOWED_SCOPES.")

    async def check(self) -> None:
        for scope in self.scopes:
            await self.listing(scope)

    async def search(self, query: str, limit: int) -> list[Hit]:
        """The best of each scope in turn."""
        with _understood():
            found = await asyncio.gather(*(self._search(s, query, limit) for s in self.scopes))
            return [hit for hit in chain(*zip_longest(*found)) if hit]

    async def listing(self, uri: str) -> list[str]:
        with _understood():
            uri = await self._admit(uri)
            return [
                f"{uri}/{entry['name']}{'/' * (entry['type'] == 'dir')}"
                for entry in (await self._get("ls", path=uri))["entries"]
                if within(f"{uri}/{entry['name']}", self.scopes)
                # Of a folder, MFS lists ignored files too.
                and (
                    entry["type"] == "dir" or entry.get("indexable") or not uri.startswith("file:")
                )
            ]

    async def read(self, uri: str, first: int, count: int) -> str:
        """Lines from `first` on. `uri#{"id": 7}` is one record."""
        with _understood():
            uri, mark, record = uri.partition("#{")
            uri = await self._admit(uri)
            if uri.startswith("file:") and uri not in await self.listing(uri.rpartition("/")[0]):
                raise SourceError(NOT_THERE)
            which = {"locator": "{" + record} if mark else {"range": f"{first}:{first + count}"}
            text = await self._hidden((await self._get("cat", path=uri, **which))["content"])
            return "\n".join(text.split("\n")[first - 1 :]) if mark else text

    async def _search(self, scope: str, query: str, limit: int) -> list[Hit]:
        await self._admit(scope)
        hits = []
        for found in (await self._get("search", q=query, path=scope, top_k=str(limit)))["results"]:
            if within(uri := found["source"], self.scopes):
                locator = found.get("locator") or {}
                if lines := locator.get("lines"):
                    uri += f":{lines[0]}"
                elif locator:
                    uri += f"#{orjson.dumps(locator).decode()}"
                text = await self._hidden(found["content"])
                hits.append(Hit("source", f"{self._name}/{uri}", text, uri, 0, 0))
        return hits

    async def _admit(self, uri: str) -> str:
        uri = uri.rstrip("/")
        if not within(uri, self.scopes):
            raise SourceError(NOT_THERE)
        if uri.startswith("file:"):
            # MFS follows links anywhere in a folder that was added to it, and doesn't say so.
            roots = [c["root_uri"] for c in (await self._get("status"))["connectors"]]
            if not within(uri, [root for root in roots if within(root, self.scopes)]):
                raise SourceError("A file:// scope must be exactly a folder that was added to MFS.")
        return uri

    async def _hidden(self, text: str) -> str:
        return await asyncio.to_thread(without_secrets, text, self._clean)

    async def _get(self, what: str, **query: str) -> Any:
        import aiohttp

        headers = {"Authorization": f"Bearer {self._token.strip()}"} if self._token else {}
        try:
            async with (
                asyncio.timeout(_SECONDS),
                aiohttp.ClientSession(headers=headers) as session,
                session.get(f"{self._url}/v1/{what}", params=query, allow_redirects=False) as reply,
            ):
                body, cut = await read_body(reply, MAX_ANSWER_BYTES)
            if cut:
                raise SourceError(f"MFS sent more than {MAX_ANSWER_BYTES >> 20} MB.")
            answer = orjson.loads(body)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise SourceError(f"MFS did not answer ({type(error).__name__}).") from None
        if reply.status == 401:
            raise SourceError("MFS refused the token. Set MFS_TOKEN.")
        if reply.status == 404:
            raise SourceError(NOT_THERE)
        if reply.status != 200:
            raise SourceError(f"MFS answered {reply.status} ({str(answer.get('code'))[:60]}).")
        return answer


def _scopes(written: list[str]) -> list[str]:
    """A scope names a connector: a bare scheme would allow all of its kind."""
    scopes = (scope.strip().rstrip("/") for scope in written)
    full = (f"file://local{scope}" if scope.startswith("/") else scope for scope in scopes)
    return list(dict.fromkeys(scope for scope in full if "://" in scope))
