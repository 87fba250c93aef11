"""Which URLs and network addresses may be fetched."""

import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

from tagmate.core.errors import ConfigError, ToolError

MAX_URL = 8000

Address = IPv4Address | IPv6Address

_GLOBAL_V6 = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Some versions of `ipaddress` call these global. The single address is Azure's host service.
_SPECIAL: tuple[IPv4Network | IPv6Network, ...] = (
    *map(IPv4Network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")),
    *map(IPv6Network, ("2001::/23", "3fff::/20")),
)
_ISATAP = (0x5EFE, 0x2005EFE)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_NUMERIC = re.compile(r"(?:(?:0x[0-9a-f]*|\d+)\.?)(?:(?<=\.)(?:0x[0-9a-f]*|\d+)\.?)*", re.ASCII)
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)*\.?", re.ASCII)


def parse_url(text: str) -> URL:
    """The one spelling that is compared, checked and sent. With no scheme, it is https."""
    text = text.strip()
    try:
        url = URL(text if _SCHEME.match(text) else f"https://{text}").with_fragment(None)
        if url.scheme not in ("http", "https"):
            raise ToolError("Only http and https URLs can be fetched.")
        if url.user or url.password:
            raise ToolError("A URL with a user name or password can't be fetched.")
        host = url.raw_host or ""
        if ":" in host:
            return url.with_host(str(IPv6Address(host)))
        if _NUMERIC.fullmatch(host):  # 2130706433, 0x7f.1 and 0177.0.0.1 are all 127.0.0.1.
            return url.with_host(socket.inet_ntoa(socket.inet_aton(host.rstrip("."))))
        if _HOST.fullmatch(host) and url.host:
            return url
    except (ValueError, IndexError, OSError):  # yarl raises the second for "[]@".
        pass
    raise ToolError("That is not a valid URL.")


def literal(url: URL) -> Address | None:
    try:
        return ip_address(url.raw_host or "")
    except ValueError:
        return None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(int(address) & 0xFFFFFFFF)
        if address.ipv4_mapped or address in _NAT64:
            return is_public(inner)
        if address.sixtofour:
            return is_public(address.sixtofour)
        tunnelled = (int(address) >> 32) & 0xFFFFFFFF in _ISATAP
        if address not in _GLOBAL_V6 or (tunnelled and not is_public(inner)):
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


class Reach:
    """The public internet, and the hosts and networks that the operator listed."""

    def __init__(self, listed: str) -> None:
        self._networks: list[IPv4Network | IPv6Network] = []
        self._hosts: set[str] = set()
        for entry in listed.replace(",", " ").lower().split():
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                name = entry.removeprefix("*.")
                if not _HOST.fullmatch(name) or _NUMERIC.fullmatch(name):
                    raise ConfigError(
                        f"TAGMATE_FETCH_ALLOW: {entry!r} is no host or network. Write entries "
                        "with no scheme or port, as in: wiki.corp, *.corp, 10.2.0.0/16"
                    ) from None
                self._hosts.add(entry.rstrip("."))

    def check(self, url: URL, addresses: Iterable[Address]) -> None:
        """One address out of reach refuses the host."""
        host = (url.raw_host or "").rstrip(".")
        if any(host == h or (h[0] == "*" and host.endswith(h[1:])) for h in self._hosts):
            return
        for address in addresses:
            if not is_public(address) and not any(address in net for net in self._networks):
                raise ToolError(
                    f"{host} is a private or reserved address, so it was not fetched. "
                    "The operator can list it in TAGMATE_FETCH_ALLOW."
                )

    def check_literal(self, url: URL) -> None:
        if address := literal(url):
            self.check(url, [address])
