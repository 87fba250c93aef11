"""Downloading a page, and turning it into text."""

import asyncio
import codecs
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from yarl import URL

from tagmate.core.errors import ToolError
from tagmate.tools.web.addresses import Reach, literal, parse_url
from tagmate.tools.web.network import Network, read_body

MAX_BYTES = 5_000_000
MAX_REDIRECTS = 8
SECONDS = 30
# Picking out the main content is more than linear in these, so past them all text is kept.
MAX_ELEMENTS = 20_000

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
    """Parses in a thread of its own, so that heavy pages hold up nothing but other pages."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "web-pages")

    async def read(self, page: Page) -> str:
        convert = _from_html if page.media_type in _HTML else _decoded
        text = await asyncio.get_running_loop().run_in_executor(self._thread, convert, page)
        if not text.strip():
            raise ToolError("The page has no readable text. It may need JavaScript or a sign-in.")
        cut = f" (only its first {MAX_BYTES // 1_000_000} MB)" if page.cut else ""
        return f"From {page.url}{cut}\n\n{text}"

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def _decoded(page: Page) -> str:
    with suppress(LookupError, ValueError):
        charset = codecs.lookup(page.charset or "utf-8").name
        if charset != "punycode":  # It is for host names, and takes hours over a page.
            return page.body.decode(charset, "replace").removeprefix("\ufeff")
    raise ToolError(f"The page is in an unknown encoding, {page.charset!r:.40}.")


def _from_html(page: Page) -> str:
    import trafilatura

    # With no charset in its header, trafilatura works it out from the bytes.
    tree = trafilatura.load_html(_decoded(page) if page.charset else page.body)
    if tree is None:
        return _decoded(page)
    title = " ".join((tree.findtext(".//title") or "").split())
    text = None
    if sum(1 for _ in tree.iter()) <= MAX_ELEMENTS:
        with suppress(ValueError):  # A broken <base> costs the page only its relative links.
            tree.make_links_absolute(str(page.url), handle_failures="discard")
        text = trafilatura.extract(tree, output_format="markdown", include_links=True, fast=True)
    text = text or trafilatura.html2txt(tree)
    return f"Title: {title}\n\n{text}" if title and text else text
