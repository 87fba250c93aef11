"""What a handler of an HTTP request gets and gives, whatever server carries it, and proxies."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    params: Mapping[str, str]  # The path's {named} parts.
    headers: Mapping[str, str] = field(repr=False)  # Names are in lower case.
    body: bytes = field(repr=False)  # As it was sent, and within the route's limit.
    # Returns once the caller has hung up: for a handler that waits long.
    hung_up: Callable[[], Awaitable[object]] | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int = 200
    body: str | bytes = ""
    media_type: str = "text/plain"
    headers: Mapping[str, str] = field(default_factory=dict)


Handler = Callable[[Request], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Route:
    """An address on the public listener. Anyone may call it, so its handler must authenticate."""

    method: str
    path: str  # Such as "/hooks/{name}".
    handle: Handler
    limit: int  # Bytes of body.
    # No port is opened until some route is needed. Called in a thread; None means always.
    needed: Callable[[], bool] | None = None


def proxy_for(url: str, *, or_all: bool = False) -> str | None:
    """Ask once: aiohttp's `trust_env` would look it up in a thread for every request.

    With `or_all`, ALL_PROXY counts too. It often names a SOCKS proxy, which aiohttp can't use.
    """
    from urllib.request import getproxies, proxy_bypass

    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or (proxies.get("all") if or_all else None)
    if not proxy or proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
