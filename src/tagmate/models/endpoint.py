"""A server that speaks OpenAI's wire format, reached with plain JSON both ways.

OpenAI's SDK would add only its import: a third of the time to a first answer.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from typing import Any

import aiohttp
import orjson
from yarl import URL

from tagmate.core.http import proxy_for
from tagmate.models.catalog import Route
from tagmate.models.transport import credentials, is_local, keeps_alive, openai_address, tls

_LONGEST_LINE = 2**24  # Some servers send a whole tool call in one.
_LONGEST_REFUSAL = 2**16
_LINGER_SECONDS = 0.1


class Refusal(Exception):
    """Its attributes are named as those of the SDKs' errors, for `failures.explain`."""

    def __init__(self, said: Any, response: aiohttp.ClientResponse) -> None:
        super().__init__(f"HTTP {response.status}")
        self.body = said.get("error", said) if isinstance(said, dict) else said
        self.response = response
        self.status_code = response.status if response.status >= 300 else None


class Endpoint:
    def __init__(self, route: Route) -> None:
        base, self._query = openai_address(route)
        self._url = URL(base)
        self._proxy = None if is_local(route) else proxy_for(base, or_all=True)
        self._headers = {"content-type": "application/json", **credentials(route)}
        if not route.official:
            self._headers["connection"] = "close"

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """The runtime limits both how many requests run and how long a stream may be silent."""
        trust = tls() if self._url.scheme == "https" else True
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30, ssl=trust),
            timeout=aiohttp.ClientTimeout(connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._proxy,
        )

    @contextlib.asynccontextmanager
    async def post(self, path: str, body: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self._session.post(
            self._url / path,
            params=self._query,
            data=orjson.dumps(body, default=dict),
            headers=self._headers,
            allow_redirects=False,
        ) as response:
            if keeps_alive(response.headers):
                self._headers.pop("connection", None)
            if response.status >= 300:
                raise Refusal(await _refusal(response), response)
            yield response

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


async def _refusal(response: aiohttp.ClientResponse) -> Any:
    """What it says, or as much as can be read: its status may tell enough."""
    said = b""
    with contextlib.suppress(aiohttp.ClientError):
        while piece := await response.content.read(_LONGEST_REFUSAL - len(said)):
            said += piece
    try:
        return orjson.loads(said)
    except ValueError:
        return said.decode(errors="replace")


async def read_events(response: aiohttp.ClientResponse, take: Callable[[Any], object]) -> None:
    """Call `take` with the JSON of each server-sent event."""
    data: list[bytes] = []
    while lines := await response.content.readline(max_line_length=_LONGEST_LINE):
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line.strip() and (text := b"".join(data).strip()):
                if text.startswith(b"[DONE]"):
                    return await _linger(response)
                data.clear()
                take(_event(text, response))
    # The last one was cut off, unless it lacks only its blank line.
    with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError):
        take(_event(b"".join(data), response))
    return None


def _event(text: bytes, response: aiohttp.ClientResponse) -> Any:
    event = json.loads(text)  # orjson refuses half of an emoji, which servers do send.
    if isinstance(event, dict) and event.get("error"):
        raise Refusal(event, response)
    return event


async def _linger(response: aiohttp.ClientResponse) -> None:
    """A connection is used again only once its answer has ended."""
    with contextlib.suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(_LINGER_SECONDS):
            await response.content.wait_eof()
