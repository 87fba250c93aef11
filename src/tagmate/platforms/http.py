"""The HTTP client that adapters share."""

import urllib.request

import aiohttp
from yarl import URL


def open_session(api: URL) -> aiohttp.ClientSession:
    # Read once: aiohttp's trust_env would look the proxy up in a thread for every request.
    proxy = urllib.request.getproxies().get(api.scheme)
    if proxy and urllib.request.proxy_bypass(api.host or ""):
        proxy = None
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=30), cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy
    )
