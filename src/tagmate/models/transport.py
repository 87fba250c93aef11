"""HTTP clients for the SDKs: pooled, patient, and sending only what Tagmate chose to."""

from collections.abc import Mapping
from typing import Any

from tagmate.models.catalog import Route

# SDKs want a key even where the server doesn't, and would look for one in os.environ.
PLACEHOLDER_KEY = "unused"
PROTOCOL_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
    | {"anthropic-version", "anthropic-beta"}
)


def _credentials(route: Route) -> Mapping[str, str]:
    header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}
    if route.provider in header:
        return {header[route.provider]: route.key}
    return {"authorization": f"Bearer {route.key}"} if route.key else {}


def client_options(route: Route, httpx: Any) -> dict[str, Any]:
    """Arguments for an AsyncClient of `httpx`, which is that package or its successor."""
    credentials = _credentials(route)

    async def own_headers_only(request: Any) -> None:
        # SDKs add accounts and custom headers from os.environ, and facts about this machine.
        kept = {name: value for name, value in request.headers.items() if name in PROTOCOL_HEADERS}
        request.headers = httpx.Headers({**kept, **credentials})

    host = httpx.URL(route.url).host
    return {
        # The runtime limits both how many requests run and how long a stream may be silent.
        "limits": httpx.Limits(
            max_connections=1024, max_keepalive_connections=1024, keepalive_expiry=30
        ),
        "timeout": httpx.Timeout(3600, connect=10),
        "follow_redirects": False,
        "event_hooks": {"request": [own_headers_only]},
        # HTTP_PROXY must not carry a local model's prompts off this machine.
        "trust_env": host not in ("localhost", "::1") and not host.startswith("127."),
    }


def openai_client(route: Route) -> Any:
    import httpx2
    import openai

    path = {"ollama": "/v1", "ollama-cloud": "/v1", "azure": "/openai/v1"}.get(route.provider, "")
    if route.api_version:
        path = f"/openai/deployments/{route.model}"
    options = client_options(route, httpx2)
    return openai.AsyncOpenAI(
        api_key=PLACEHOLDER_KEY,
        base_url=route.url + path,
        default_query={"api-version": route.api_version} if route.api_version else None,
        max_retries=0,
        timeout=options["timeout"],
        http_client=openai.DefaultAioHttpClient(**options),
    )
