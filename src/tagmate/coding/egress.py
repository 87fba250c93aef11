"""The sandbox's only way out: an HTTP proxy that passes granted hosts and asks about others."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Any

from yarl import URL

from tagmate.coding.calls import Calls
from tagmate.coding.site import Site
from tagmate.coding.vouching import Voucher, signed
from tagmate.core.coding import Action
from tagmate.core.errors import ToolError
from tagmate.governance import audit
from tagmate.runtime.context import Context
from tagmate.runtime.tool import UNTRUSTED, Output
from tagmate.tools.web.addresses import Reach, literal, parse_url
from tagmate.tools.web.network import Network

_MOST_CONNECTIONS = 128
_SECONDS = 30
_NOT_GRANTED = "The operator has not granted this host, and anything could be sent to it."

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


def is_granted(hosts: Sequence[str], url: URL) -> bool:
    """A host that is granted without a port is granted for the web's two."""
    host = (url.raw_host or "").rstrip(".")
    for entry in hosts:
        granted = URL(f"//{entry.lower().removeprefix('*.')}")
        name = granted.raw_host or ""
        named = host.endswith(f".{name}") if entry.startswith("*.") else host == name
        if named and url.port in ((granted.port,) if granted.port else (80, 443)):
            return True
    return False


class Egress:
    def __init__(self, ctx: Context, calls: Calls, site: Site, voucher: Voucher | None) -> None:
        self._ctx, self._calls, self._hosts = ctx, calls, site.hosts
        self._credentials, self._voucher = site.credentials, voucher
        self._reach = Reach(ctx.services.settings.env.get("TAGMATE_FETCH_ALLOW", ""))
        self._places = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._deciding = asyncio.Lock()
        # A command opens many connections, so a decision stands for as long as the process.
        self._refusals: dict[str, str | None] = {}
        self._used: set[str] = set()

    async def serve(self, reader: Reader, writer: Writer) -> None:
        """Raises whatever must end the run."""
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            if self._places.locked():
                return
            async with self._places:
                head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _SECONDS)
                try:
                    url, first = _parse(head)
                    first, secure = await self._vouch(url, first, reader, writer)
                    theirs, out = await self._connect(url, secure)
                except ToolError as refusal:
                    writer.write(f"HTTP/1.1 403 Forbidden\r\n\r\n{refusal}\n".encode())
                    return
                with closing(out):
                    out.write(first)
                    writer.write(b"" if first else b"HTTP/1.1 200 OK\r\n\r\n")
                    await asyncio.gather(_copy(reader, out), _copy(theirs, writer))

    async def _vouch(
        self, url: URL, head: bytes, reader: Reader, writer: Writer
    ) -> tuple[bytes, dict[str, Any]]:
        """The head with the host's credential, if it has one, and how to connect in that case."""
        headers = next((h for host, h in self._credentials if is_granted([host], url)), None)
        if not headers or not self._voucher:
            return head, {}
        secure = {} if head else {"ssl": self._voucher.outward, "server_hostname": url.raw_host}
        return signed(url, await self._voucher.request(url, head, reader, writer), headers), secure

    async def _connect(self, url: URL, secure: dict[str, Any]) -> tuple[Reader, Writer]:
        ctx, name = self._ctx, f"{url.raw_host}:{url.port}"
        if granted := is_granted(self._hosts, url):
            if name not in self._used:
                self._used.add(name)
                await ctx.db.write(audit.record_for, ctx.run, "host_used", host=name)
        else:
            self._reach.check_literal(url)
            await self._ask(name)  # Before the look-up, since a name can carry data too.
        address = literal(url)
        addresses = [str(address)] if address else await Network().resolve(url)
        if not granted:
            self._reach.check(url, map(ip_address, addresses))
        for found in addresses:
            with suppress(OSError):
                return await asyncio.wait_for(
                    asyncio.open_connection(found, url.port, **secure), 10
                )
        raise ToolError(f"{name} could not be reached.")

    async def _ask(self, name: str) -> None:
        async def allow() -> Output:
            return Output(f"{name} may be reached.", marks=(UNTRUSTED,))

        async with self._deciding:
            if name not in self._refusals:
                what = "use_network", {"host": name}, "Using the network", name
                result = await self._calls.admit(Action(name, *what, boundary=_NOT_GRANTED), allow)
                refusal = result["text"] if result["failed"] else None
                if result["outcome"] != "refused":  # It was withdrawn, and may be asked again.
                    self._refusals[name] = refusal
            else:
                refusal = self._refusals[name]
        if refusal:
            raise ToolError(refusal)


def _parse(head: bytes) -> tuple[URL, bytes]:
    """Where a request goes and, unless it asks for a tunnel, its head as a server takes it."""
    first, *lines = head.decode("latin-1").split("\r\n")[:-2]
    method, target, version = (*first.split(" ", 2), "", "")[:3]
    if method == "CONNECT":
        return parse_url(f"https://{target}"), b""
    if not target.startswith("http://"):
        raise ToolError("This is a proxy. Send it a full address.")
    url = parse_url(target)
    kept = (line for line in lines if not line.lower().startswith(("proxy-", "connection:")))
    # The client might send its next request, for another host, down the same connection.
    lines = [f"{method} {url.raw_path_qs} {version}", *kept, "Connection: close", "", ""]
    return url, "\r\n".join(lines).encode("latin-1")


async def _copy(reader: Reader, writer: Writer) -> None:
    try:
        while piece := await reader.read(1 << 16):
            writer.write(piece)
            await writer.drain()
        writer.write_eof()
    except (OSError, RuntimeError):  # uvloop raises the second for a closed connection.
        writer.close()
