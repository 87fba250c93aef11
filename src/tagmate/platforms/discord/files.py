"""Downloading attachments."""

from yarl import URL

from tagmate.core.chat import File
from tagmate.core.errors import PlatformError, Unclear
from tagmate.platforms.discord.api import SLOW, Api, transport
from tagmate.platforms.discord.reading import attachments
from tagmate.platforms.shapes import first, record

_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")


async def download(api: Api, file: File, limit: int) -> bytes:
    too_large = PlatformError(f"{file.name} is larger than the limit of {limit:,} bytes.")
    if file.size > limit:
        raise too_large
    url, content = await _address(api, file), bytearray()
    with transport("a download"):  # The address is signed, so the token stays at home.
        async with api.session.get(url, allow_redirects=False, timeout=SLOW) as response:
            if response.status != 200:
                kind = (
                    Unclear if response.status >= 500 or response.status == 429 else PlatformError
                )
                raise kind(f"Discord did not send {file.name} (HTTP {response.status}).")
            async for piece in response.content.iter_any():
                content += piece
                if len(content) > limit:
                    raise too_large
    return bytes(content)


async def _address(api: Api, file: File) -> URL:
    """Asking each time gives an address that has not expired, and honours a deletion."""
    *where, wanted = file.id.split("/")
    if len(where) != 2:
        raise PlatformError(f"{file.name} is known only from an export, so it can't be downloaded.")
    message = record(await api.call("GET /channels/{}/messages/{}", *where))
    found = [first(item, "url") for item in attachments(message) if item.get("id") == wanted]
    if not found:
        raise PlatformError(f"{file.name} was removed from its message.")
    url = URL(found[0], encoded=True)
    at_api = (url.scheme, url.host, url.port) == (api.url.scheme, api.url.host, api.url.port)
    if not (at_api or (url.scheme == "https" and url.host in _HOSTS)):
        raise PlatformError(f"{file.name} is not stored at Discord, so it can't be downloaded.")
    return url
