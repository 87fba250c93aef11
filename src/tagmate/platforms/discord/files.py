"""Downloading attachments."""

from yarl import URL

from tagmate.core.chat import File
from tagmate.core.errors import PlatformError
from tagmate.platforms.discord.api import Api
from tagmate.platforms.discord.reading import attachments
from tagmate.platforms.http import check_size, read_file
from tagmate.platforms.shapes import first, record
from tagmate.platforms.urls import parse_url, same_origin

_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")


async def download(api: Api, file: File, limit: int) -> bytes:
    def access(url: URL) -> dict[str, str]:
        if not (same_origin(url, api.url) or (url.scheme == "https" and url.host in _HOSTS)):
            raise PlatformError(f"{file.name} is not stored at Discord, so it can't be downloaded.")
        return {}  # The address is signed, so the token stays at home.

    check_size(file, file.size, limit)
    async with api.fetch(await _address(api, file), file, access) as response:
        return await read_file(response, file, limit)


async def _address(api: Api, file: File) -> URL:
    """Asking each time gives an address that has not expired, and honours a deletion."""
    *where, wanted = file.id.split("/")
    if len(where) != 2:
        raise PlatformError(f"{file.name} is known only from an export, so it can't be downloaded.")
    message = record(await api.call("GET /channels/{}/messages/{}", *where))
    found = [first(item, "url") for item in attachments(message) if item.get("id") == wanted]
    if not found:
        raise PlatformError(f"{file.name} was removed from its message.")
    return parse_url(found[0])
