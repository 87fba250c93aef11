"""Calls to the Bot Connector and Graph, with failures turned into Tagmate's errors."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import jwt
import orjson
from yarl import URL

from tagmate.core.errors import BadMarkup, MessageGone, PlatformError, Unclear
from tagmate.platforms.http import Client
from tagmate.platforms.shapes import Json, array, decoded, first, record, records, string
from tagmate.platforms.teams.settings import SECRET_FIX, Settings
from tagmate.platforms.urls import parse_url, same_origin

CONNECTOR = "https://api.botframework.com/.default"
GRAPH = "https://graph.microsoft.com/.default"
SLOW = 600
QUICK = 4  # Seconds, for look-ups that an incoming message waits on.


class Refused(PlatformError):
    def __init__(self, action: str, status: int, code: str = "") -> None:
        super().__init__(f"Teams refused {action} (HTTP {status}{f', {code}' if code else ''}).")
        self.status, self.code = status, code


class BadSecret(PlatformError):
    """Entra would not sign the bot in."""


@contextmanager
def writing(*, existing: bool = False) -> Iterator[None]:
    """The kinds of refusal that delivery can do something about."""
    try:
        yield
    except Refused as error:
        if existing and error.status == 404:
            raise MessageGone(str(error)) from None
        if error.status in (400, 413):
            raise BadMarkup(str(error)) from None
        raise


class Api(Client):
    title = "Teams"

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._tokens: dict[str, tuple[float, str]] = {}
        self._signing_in = {CONNECTOR: asyncio.Lock(), GRAPH: asyncio.Lock()}
        self._granted: frozenset[str] = frozenset()
        # The Playground is on this machine, so no proxy applies.
        self.url = URL() if settings.playground else settings.token_url

    async def request(
        self, action: str, method: str, url: URL, seconds: float = 30, **args: Any
    ) -> Json:
        timeout = aiohttp.ClientTimeout(total=seconds)
        response, body = await self.exchange(action, method, url, timeout=timeout, **args)
        status, answer = response.status, decoded(body)
        # 412: two changes to one conversation met, and this one lost.
        self.check(action, 429 if status == 412 else status, response.headers)
        if status >= 300:
            error = record(answer).get("error")
            raise Refused(action, status, (first(record(error), "code") or string(error))[:80])
        if method == "GET" and body and answer is None:  # It must not pass for an empty list.
            raise self.unreadable(action)
        return record(answer)

    async def authorization(self, scope: str) -> dict[str, str]:
        if self.settings.playground:
            return {}
        async with self._signing_in[scope]:
            if self._tokens.get(scope, (0, ""))[0] <= time.time():
                await self._sign_in(scope)
            return {"Authorization": f"Bearer {self._tokens[scope][1]}"}

    async def _sign_in(self, scope: str) -> None:
        form = {"grant_type": "client_credentials", "scope": scope}
        form |= {"client_id": self.settings.app_id, "client_secret": self.settings.secret}
        try:
            answer = await self.request("signing in", "POST", self.settings.token_url, data=form)
        except Refused as error:
            if not error.code:  # Not Entra's own refusal, but a proxy's or a portal's.
                raise Unclear(str(error)) from None
            raise BadSecret(f"Entra refused the bot ({error.code}). {SECRET_FIX}") from None
        token, life = string(answer.get("access_token")), answer.get("expires_in")
        if not token or not isinstance(life, int):
            raise Unclear("Entra's answer could not be read.")
        self._tokens[scope] = time.time() + max(life - 300, life / 2), token
        if scope == GRAPH:
            with suppress(jwt.PyJWTError):
                claims = jwt.decode(token, options={"verify_signature": False})
                self._granted = frozenset(map(string, array(claims.get("roles"))))

    async def is_granted(self, *any_of: str) -> bool:
        """Whether an administrator has given the app one of these permissions in Entra."""
        await self.authorization(GRAPH)
        return not self._granted.isdisjoint(any_of)

    async def file_access(self) -> str:
        """How far the bot may go in SharePoint: "", "read" or "write"."""
        if await self.is_granted("Files.ReadWrite.All", "Sites.ReadWrite.All"):
            return "write"
        return "read" if await self.is_granted("Files.Read.All", "Sites.Read.All") else ""

    async def _signed(
        self, scope: str, action: str, method: str, url: URL, body: Json | bytes | None, wait: float
    ) -> Json:
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        data = orjson.dumps(body) if isinstance(body, dict) else body

        async def attempt() -> Json:
            headers = {"Content-Type": kind} | await self.authorization(scope)
            return await self.request(action, method, url, wait, data=data, headers=headers)

        try:
            return await attempt()
        except Refused as error:
            if error.status != 401:
                raise
        self._tokens.pop(scope, None)
        return await attempt()

    async def connector(
        self, action: str, method: str, url: URL, body: Json | None = None, seconds: float = 30
    ) -> Json:
        if not self.settings.is_connector(url):
            raise PlatformError(f"{url.host} is not an address of Teams.")
        return await self._signed(CONNECTOR, action, method, url, body, seconds)

    async def graph(
        self, action: str, url: URL, content: bytes | None = None, seconds: float = 30
    ) -> Json:
        """Read something or, with `content`, write it."""
        if self.settings.playground or not same_origin(url, self.settings.graph_url):
            raise Refused(action, 403, "NotGraph")
        method = "GET" if content is None else "PUT"
        return await self._signed(GRAPH, action, method, url, content, seconds)

    async def graph_items(self, action: str, url: URL, seconds: float = 30) -> AsyncIterator[Json]:
        while url:
            page = await self.graph(action, url, seconds=seconds)
            for item in records(page.get("value")):
                yield item
            url = parse_url(first(page, "@odata.nextLink"))
