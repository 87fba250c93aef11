"""HTTP clients for the SDKs: pooled, patient, and sending only what Tagmate chose to."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from tagmate.core.errors import ConfigError
from tagmate.models.catalog import Route

# SDKs want a key even where the server doesn't, and would look for one in os.environ.
PLACEHOLDER_KEY = "unused"
PROTOCOL_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
    | {"anthropic-version", "anthropic-beta"}
)
_responses: ContextVar[list[Any]] = ContextVar("responses")


@asynccontextmanager
async def closing_responses() -> AsyncIterator[None]:
    """Google's SDK leaves a cancelled stream open, and running up a bill, until it is collected."""
    token = _responses.set([])
    try:
        yield
    finally:
        for response in _responses.get():
            await response.aclose()
        _responses.reset(token)


async def _remember(response: Any) -> None:
    _responses.get([]).append(response)


def credentials(route: Route) -> Mapping[str, str]:
    header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}
    if route.provider in header:
        return {header[route.provider]: route.key}
    return {"authorization": f"Bearer {route.key}"} if route.key else {}


def is_local(route: Route) -> bool:
    """HTTP_PROXY must not carry a local model's prompts off this machine."""
    host = urlsplit(route.url).hostname or ""
    return host in ("localhost", "::1") or host.startswith("127.")


@cache
def tls() -> ssl.SSLContext:
    """The system's certificates, wherever it keeps them, or those of SSL_CERT_FILE."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise ConfigError(
            f"The trusted certificates can't be read ({error.strerror}). Check SSL_CERT_FILE."
        ) from None


def keeps_alive(headers: Mapping[str, str]) -> bool:
    """llama.cpp offers to, and then hangs up after each stream, which fails the next request."""
    return headers.get("server") != "llama.cpp"


def client_options(route: Route, httpx: Any) -> dict[str, Any]:
    """Arguments for an AsyncClient of `httpx`, which is that package or its successor."""
    own = dict(credentials(route))
    if not route.official:
        own["connection"] = "close"

    async def learn_keep_alive(response: Any) -> None:
        if keeps_alive(response.headers):
            own.pop("connection", None)

    async def own_headers_only(request: Any) -> None:
        # SDKs add accounts and custom headers from os.environ, and facts about this machine.
        kept = {name: value for name, value in request.headers.items() if name in PROTOCOL_HEADERS}
        request.headers = httpx.Headers({**kept, **own})

    return {
        # The runtime limits both how many requests run and how long a stream may be silent.
        "limits": httpx.Limits(
            max_connections=1024, max_keepalive_connections=1024, keepalive_expiry=30
        ),
        "timeout": httpx.Timeout(3600, connect=10),
        "follow_redirects": False,
        "verify": tls(),
        "event_hooks": {"request": [own_headers_only], "response": [_remember, learn_keep_alive]},
        "trust_env": not is_local(route),
    }


def sdk_options(url: str, http: Any) -> dict[str, Any]:
    """Retries are the runtime's, which meters each attempt."""
    return {
        "api_key": PLACEHOLDER_KEY,
        "base_url": url,
        "max_retries": 0,
        "timeout": http.timeout,
        "http_client": http,
    }


def openai_address(route: Route) -> tuple[str, dict[str, str]]:
    """The base URL, and the query of every request."""
    if route.api_version:
        return f"{route.url}/openai/deployments/{route.model}", {"api-version": route.api_version}
    path = {"ollama": "/v1", "ollama-cloud": "/v1", "azure": "/openai/v1"}.get(route.provider, "")
    return route.url + path, {}
