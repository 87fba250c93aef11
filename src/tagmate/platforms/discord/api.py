"""Calls to Discord's HTTP API, with failures turned into Tagmate's errors."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from tagmate.core.errors import ConfigError, MessageGone, PlatformError, RateLimited, Unclear
from tagmate.platforms.discord.rates import Rates
from tagmate.platforms.http import SLOW, Client, file_name, json_body, server_time
from tagmate.platforms.shapes import Json, amount, clean_name, decoded, first, record, seconds

TOKEN_FIX = (
    "At https://discord.com/developers/applications, open your application, then Bot, then "
    "Reset Token, and set DISCORD_BOT_TOKEN to the new one."
)
UNKNOWN_CHANNEL, UNKNOWN_MEMBER, UNKNOWN_MESSAGE = 10003, 10007, 10008
ARCHIVED, THREAD_EXISTS = 50083, 160004

_CAUSES = {
    50001: "the bot can't see that channel",
    50013: "the bot lacks a permission there. `tagmate doctor` lists what it needs",
}


class Refused(PlatformError):
    """A refusal with no kind of its own. `code` is Discord's number for it."""

    def __init__(self, action: str, status: int, code: int = 0, reason: str = "") -> None:
        cause = _CAUSES.get(code) or reason[:200] or f"HTTP {status}"
        if status == 401:
            cause = "the token is not valid. Run `tagmate doctor`"
        super().__init__(f"Discord refused {action}: {cause}.")
        self.status, self.code = status, code


@dataclass(frozen=True, slots=True)
class Identity:
    id: str
    name: str


class Api(Client):
    title = "Discord"

    def __init__(self, token: str, url: str) -> None:
        if not re.fullmatch(r"[\w.-]+", token, re.ASCII):
            raise ConfigError(f"DISCORD_BOT_TOKEN does not look like a token. {TOKEN_FIX}")
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?(/[\w./-]*)?", url):
            raise ConfigError("DISCORD_API_URL should look like https://discord.com/api/v10.")
        self.token, self._base = token, url.rstrip("/")
        self.url = URL(self._base)
        self._agent = {"User-Agent": f"DiscordBot (tagmate, {version('tagmate')})"}
        self._rates = Rates()
        self._known: Identity | None = None
        self._identifying = asyncio.Lock()
        self._date = ""
        self._token_refused = False

    async def call(
        self,
        route: str,
        *ids: str,
        body: Json | None = None,
        query: Mapping[str, str | int] | None = None,
        attach: tuple[str, bytes] | None = None,
    ) -> Any:
        """`route` is as in "GET /channels/{}". `attach` is a file's name and content."""
        method, path = route.split()
        url = URL(self._base + path.format(*(quote(id_, safe="") for id_ in ids)), encoded=True)
        bucket, headers = f"{route} {ids[0] if ids else ''}", self._agent
        # An answer to a click carries a token of its own, and has limits of its own.
        own = not path.startswith(("/interactions/", "/webhooks/"))
        if own:
            if self._token_refused:
                raise Refused(route, 401)
            headers = headers | {"Authorization": f"Bot {self.token}"}
            await self._rates.take(bucket)
        data, timeout = _payload(body, attach), SLOW if attach else self.session.timeout
        response, content = await self.exchange(
            route, method, url, params=query, data=data, headers=headers, timeout=timeout
        )
        self._date = response.headers.get("Date", self._date)
        self._rates.learn(bucket, response.headers)
        self._token_refused |= own and response.status == 401
        answer = decoded(content)
        if response.status == 204 or (response.status in (200, 201) and answer is not None):
            return answer
        raise self._failure(route, bucket, response, record(answer))

    def _failure(
        self, route: str, bucket: str, response: aiohttp.ClientResponse, answer: Json
    ) -> PlatformError:
        status, code = response.status, answer.get("code")
        if status == 429:
            header = response.headers.get("Retry-After")
            wait = amount(answer.get("retry_after")) or seconds(header) or 1
            # With no JSON, it is the firewall that refuses, and it refuses everything.
            self._rates.refused(bucket, wait, everywhere=bool(answer.get("global") or not answer))
            return RateLimited(wait)
        if status >= 500 or status < 300 or status == 408:
            return Unclear(f"Discord failed on {route} (HTTP {status}).")
        if code == UNKNOWN_MESSAGE:
            return MessageGone("That Discord message is gone.")
        return Refused(
            route, status, code if isinstance(code, int) else 0, first(answer, "message")
        )

    def clock(self) -> float:
        """A time that has certainly passed by Discord's clock, whatever ours says."""
        return max(0, server_time(self._date) - 1)

    async def identity(self) -> Identity:
        if self._known is None:
            async with self._identifying:
                self._known = self._known or await self._identify()
        return self._known

    async def _identify(self) -> Identity:
        me = record(await self.call("GET /users/@me"))
        if not first(me, "id"):
            raise Unclear("Discord did not say who the bot is.")
        return Identity(me["id"], clean_name(first(me, "global_name", "username")))


def _payload(body: Json | None, attach: tuple[str, bytes] | None) -> object:
    if body is None:
        return None
    if attach is None:
        return json_body(body)
    form = aiohttp.FormData(quote_fields=False)  # Quoting would spoil "files[0]".
    form.add_field("payload_json", orjson.dumps(body).decode(), content_type="application/json")
    form.add_field("files[0]", attach[1], filename=file_name(attach[0]))
    return form
