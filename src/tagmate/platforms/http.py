"""The HTTP client that adapters share."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, TypeVar

import aiohttp
import orjson
from yarl import URL

from tagmate.core.chat import File
from tagmate.core.errors import PlatformError, RateLimited, Unclear
from tagmate.core.http import proxy_for
from tagmate.platforms.shapes import Json, seconds
from tagmate.platforms.urls import parse_url

T = TypeVar("T")

SLOW = aiohttp.ClientTimeout(total=600, sock_connect=30, sock_read=60)  # For files.
MOST_REDIRECTS = 5
MOST_WAITS = 30


class NotSent(PlatformError):
    """A download was refused."""


class Client:
    """What each platform's `Api` builds on."""

    title: str  # The platform's name in errors.
    url: URL  # It decides whether a proxy applies.

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        proxy = proxy_for(str(self.url))
        timeout, jar = aiohttp.ClientTimeout(total=30), aiohttp.DummyCookieJar()
        return aiohttp.ClientSession(timeout=timeout, cookie_jar=jar, proxy=proxy)

    @contextmanager
    def transport(self, action: str) -> Iterator[None]:
        """Report network failures as `Unclear`, without their text, which may hold a secret URL."""
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            cause = type(error).__name__
            raise Unclear(f"{self.title} did not answer {action} ({cause}).") from None

    def check(self, action: str, status: int, headers: Mapping[str, str]) -> None:
        """Raise for an HTTP status that may pass."""
        if status == 429:
            raise RateLimited(seconds(headers.get("Retry-After")) or 1)
        if status >= 500 or status == 408:
            raise Unclear(f"{self.title} failed on {action} (HTTP {status}).")

    def unreadable(self, action: str) -> Unclear:
        return Unclear(f"The answer of {self.title} to {action} could not be read.")

    async def exchange(
        self, action: str, method: str, url: URL, **args: Any
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """No redirect is followed, so that a token stays where it was sent."""
        with self.transport(action):
            async with self.session.request(method, url, allow_redirects=False, **args) as response:
                return response, await response.read()

    @asynccontextmanager
    async def fetch(
        self, url: URL, file: File, access: Callable[[URL], Mapping[str, str]]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`access` gives the headers for each address on the way, or raises to keep off it."""
        for _ in range(MOST_REDIRECTS + 1):
            with self.transport("a download"):
                async with self.session.get(
                    url, headers=access(url), allow_redirects=False, timeout=SLOW
                ) as response:
                    status, onward = response.status, response.headers.get("Location", "")
                    if status == 200:
                        yield response
                        return
            if status not in (301, 302, 303, 307, 308):
                self.check("a download", status, response.headers)
                raise NotSent(f"{self.title} refused to send {file.name} (HTTP {status}).")
            url = parse_url(onward, beside=url)
        raise PlatformError(f"The download of {file.name} was redirected too often.")

    async def close(self) -> None:
        if "session" in vars(self):
            await self.session.close()


def check_size(file: File, size: int, limit: int) -> None:
    if size > limit:
        raise PlatformError(f"{file.name} is larger than the limit of {limit:,} bytes.")


async def read_file(response: aiohttp.ClientResponse, file: File, limit: int) -> bytes:
    content = bytearray()
    async for piece in response.content.iter_any():
        content += piece
        check_size(file, len(content), limit)
    return bytes(content)


def json_body(body: Json) -> aiohttp.BytesPayload:
    return aiohttp.BytesPayload(orjson.dumps(body), content_type="application/json")


def file_name(name: str) -> str:
    """Fit for a form whose fields are not quoted."""
    return re.sub(r'[\x00-\x1f\x7f"\\]', "_", name)


def server_time(date: str) -> float:
    """What a Date header says, or 0."""
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return 0


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Wait out rate limits. This is for reading: delivery decides about what is sent."""
    for _ in range(MOST_WAITS):
        try:
            return await call()
        except RateLimited as error:
            await asyncio.sleep(error.retry_after)
    return await call()
