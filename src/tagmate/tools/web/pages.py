"""Downloading a page, and turning it into text."""

import asyncio
import codecs
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address

from yarl import URL

from tagmate.core.errors import ToolError
from tagmate.tools.web.addresses import Reach, literal, parse_url
from tagmate.tools.web.network import Network, read_body
from tagmate.tools.workspace.children import Places, Residents, own_python

MAX_BYTES = 5_000_000
MAX_REDIRECTS = 8
SECONDS = 30
PARSE_SECONDS = 15
STAY_SECONDS = 60  # A parser is kept for the next page, as they mostly come several at a time.

_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(r"text/.+|application/(.+\+|x-)?(json|ndjson|xml|yaml|toml|javascript|sh)")
_ACCEPT = {"Accept": "text/html,text/*;q=0.9,application/json;q=0.9,*/*;q=0.5"}


@dataclass(frozen=True, slots=True)
class Page:
    url: URL
    media_type: str
    charset: str | None
    body: bytes
    cut: bool


async def download(url: URL, reach: Reach, network: Network) -> Page:
    try:
        async with asyncio.timeout(SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                found = await _request(url, reach, network)
                if isinstance(found, Page):
                    return found
                url = found
    except TimeoutError:
        raise ToolError(f"The page did not arrive within {SECONDS} seconds.") from None
    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _request(url: URL, reach: Reach, network: Network) -> Page | URL:
    """The page, or where it redirects to."""
    addresses = [str(address)] if (address := literal(url)) else await network.resolve(url)
    reach.check(url, map(ip_address, addresses))
    async with network.get(url, addresses, _ACCEPT) as response:
        if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
            try:
                return parse_url(str(url.join(URL(response.headers["Location"]))))
            except (ValueError, IndexError):
                raise ToolError("The page redirects to an invalid URL.") from None
        if response.status >= 300:
            raise ToolError(f"{url.host} answered with HTTP {response.status}.")
        kind = response.content_type if "Content-Type" in response.headers else "text/plain"
        if kind not in _HTML and not _TEXT.fullmatch(kind):
            raise ToolError(
                f"That is a file of type {kind[:100]}, and only pages and text can be fetched. "
                "Someone can attach it in the chat instead."
            )
        return Page(url, kind, response.charset, *await read_body(response, MAX_BYTES))


class Reader:
    """A child process parses HTML, since a page can be made to keep the parser busy for hours."""

    def __init__(self) -> None:
        self._places = Places(2, patience=60)
        launch = own_python("extract.py", "pages", str(2 * STAY_SECONDS))
        self._parsers = Residents(launch, STAY_SECONDS)

    async def read(self, page: Page) -> str:
        if page.media_type in _HTML:
            text = await self._places.run(partial(_from_html, self._parsers, page))
        else:
            text = await asyncio.to_thread(_decoded, page)
        if not text.strip():
            raise ToolError("The page has no readable text. It may need JavaScript or a sign-in.")
        cut = f" (only its first {MAX_BYTES // 1_000_000} MB)" if page.cut else ""
        return f"From {page.url}{cut}\n\n{text}"

    async def close(self) -> None:
        await asyncio.to_thread(self._parsers.close)


def _decoded(page: Page) -> str:
    with suppress(LookupError, ValueError):
        charset = codecs.lookup(page.charset or "utf-8").name
        if charset != "punycode":  # It is for host names, and takes hours over a page.
            return page.body.decode(charset, "replace").removeprefix("\ufeff")
    raise ToolError(f"The page is in an unknown encoding, {page.charset!r:.40}.")


def _from_html(parsers: Residents, page: Page, cancelled: threading.Event) -> str:
    """The last result that the child gave: the main content or, failing that, all the text."""
    # With no charset in its header, trafilatura works it out from the bytes.
    body = _decoded(page).encode(errors="replace") if page.charset else page.body
    given = f"{'utf-8' if page.charset else ''}\n{page.url}\n".encode() + body
    ended = parsers.ask(given, PARSE_SECONDS, 16 * MAX_BYTES, cancelled)
    for line in reversed(ended.output.split(b"\n")[:-1]):
        if line.startswith(b'{"') and "text" in (found := json.loads(line)):
            if (text := found["text"]) is None:  # It is not HTML after all.
                return _decoded(page)
            return f"Title: {found['title']}\n\n{text}" if found["title"] and text else text
    raise ToolError(f"The page can't be read: {ended.reason or 'its HTML is broken'}.")
