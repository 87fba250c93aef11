"""The web tools' way out: looking up a name, and one bounded request."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from yarl import URL

from tagmate.core.errors import ToolError

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_AGENT = "Mozilla/5.0 (compatible; Tagmate)"


async def _look_up(host: str) -> Sequence[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(info[4][0]) for info in found]


@dataclass(frozen=True, slots=True)
class Network:
    look_up: Callable[[str], Awaitable[Sequence[str]]] = _look_up
    new_socket: Callable[[Any], socket.socket] | None = None

    async def resolve(self, url: URL) -> Sequence[str]:
        with contextlib.suppress(OSError, UnicodeError):
            if addresses := await self.look_up(url.raw_host or ""):
                return addresses
        raise ToolError(f"The host {url.host} was not found.")

    @contextlib.asynccontextmanager
    async def get(
        self, url: URL, addresses: Sequence[str], headers: dict[str, str]
    ) -> AsyncIterator["ClientResponse"]:
        """Connect to `addresses` and no other: no second look-up, proxy or redirect."""
        aiohttp = await asyncio.to_thread(import_module, "aiohttp")
        connector = aiohttp.TCPConnector(
            resolver=_Pinned(addresses), socket_factory=self.new_socket
        )
        # Real sites send header lines, such as content policies, beyond the default 8 kB.
        options = {"headers": {"User-Agent": _AGENT} | headers, "max_field_size": 65_536}
        try:
            async with (
                aiohttp.ClientSession(connector=connector, **options) as session,
                session.get(url, allow_redirects=False) as response,
            ):
                yield response
        except aiohttp.ClientSSLError:
            raise ToolError(f"{url.host} has no valid certificate or TLS set-up.") from None
        except aiohttp.ClientConnectorError:
            raise ToolError(f"{url.host} could not be reached.") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            raise ToolError(f"{url.host} sent a broken or incomplete response.") from None


async def read_body(response: "ClientResponse", limit: int) -> tuple[bytes, bool]:
    """At most `limit` bytes, counted after decompression, and whether there were more."""
    body = bytearray()
    async for chunk in response.content.iter_chunked(65_536):
        body += chunk
        if len(body) > limit:
            return bytes(body[:limit]), True
    return bytes(body), False


@dataclass(frozen=True, slots=True)
class _Pinned:
    addresses: Sequence[str]

    async def resolve(self, host: str, port: int, family: int) -> list[dict[str, object]]:
        same = {"hostname": host, "port": port, "proto": 0, "flags": socket.AI_NUMERICHOST}
        return [
            same
            | {"host": address, "family": socket.AF_INET6 if ":" in address else socket.AF_INET}
            for address in self.addresses
        ]
