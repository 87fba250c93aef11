"""Addresses that come from outside."""

from yarl import URL


def parse_url(text: str, beside: URL | None = None) -> URL:
    """One that can't be read is empty, and so trusted nowhere. It may be relative to `beside`."""
    try:
        url = URL(text, encoded=text.isascii() and " " not in text).with_fragment(None)
        url = beside.join(url) if beside and text else url
        return url if url.host and url.port else URL()  # Asking for them is what checks them.
    except ValueError:
        return URL()


def same_origin(one: URL, other: URL) -> bool:
    mine, theirs = ((url.scheme, url.user, url.host, url.port) for url in (one, other))
    return mine == theirs
