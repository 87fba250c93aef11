"""Whether a text holds a URL, in any of the ways that people and pages write one."""

import re
from collections.abc import Iterator
from contextlib import suppress

from yarl import URL

from tagmate.core.errors import ToolError
from tagmate.tools.web.addresses import MAX_URL, parse_url

_WORD = re.compile(r"[^\s<>\"`\\“”«»，。、（）「」\u200b]+")
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_OPENERS = "([{*_~'‘|"
_CLOSERS = ".,;:!?)]}*_~'’|…"


def holds(text: str, url: URL) -> bool:
    """Whole URLs only. One written as http or with no scheme also stands for its https form."""
    if not names_host(text, url):
        return False
    wanted = _parts(url)
    for word in _WORD.findall(text.replace("](", " ")):
        if len(word) <= MAX_URL and names_host(word, url):
            for link in _readings(word):
                if _parts(link) == wanted and link.scheme in ("http", url.scheme):
                    return True
    return False


def names_host(text: str, url: URL) -> bool:
    text = text.lower()
    return any(host in text for host in {url.host, url.raw_host} if host)


def _readings(word: str) -> Iterator[URL]:
    """Punctuation at the end may be the URL's or the sentence's."""
    scheme = _SCHEME.search(word)
    word = word[scheme.start() :] if scheme else f"http://{word.lstrip(_OPENERS)}"
    for _ in range(8):
        with suppress(ToolError):
            yield parse_url(word)
        if word[-1] not in _CLOSERS:
            return
        word = word[:-1]


def _parts(url: URL) -> tuple[object, ...]:
    """Everything that the server is sent, so that no difference is left to carry data."""
    port = None if url.is_default_port() else url.port
    return url.raw_host, port, url.raw_path.removesuffix("/"), url.raw_query_string
