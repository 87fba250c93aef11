"""Downloads and uploads."""

import io

import aiohttp
import orjson
from yarl import URL

from tagmate.core.chat import File, Place
from tagmate.core.errors import PlatformError
from tagmate.platforms.shapes import first, record
from tagmate.platforms.slack import blocks
from tagmate.platforms.slack.api import Api, check_status, transport

MOST_REDIRECTS = 5
_SLOW = aiohttp.ClientTimeout(total=600, sock_connect=30, sock_read=60)


def _too_large(file: File, limit: int) -> PlatformError:
    return PlatformError(f"{file.name} is larger than the limit of {limit:,} bytes.")


async def download(api: Api, file: File, limit: int) -> bytes:
    if file.size > limit:
        raise _too_large(file, limit)
    # Asking each time completes stubs, and honours deletions and changed access.
    info = record((await api.call("files.info", file=file.id)).get("file"))
    url = URL(first(info, "url_private_download", "url_private"))
    if info.get("is_external") or not api.is_slack(url, "files"):
        raise PlatformError(f"{file.name} is not stored in Slack, so it can't be downloaded.")
    for _ in range(MOST_REDIRECTS + 1):
        trusted = api.is_slack(url, "files")
        if not trusted and url.scheme != "https":
            raise PlatformError(f"The download of {file.name} was sent to an insecure address.")
        headers = {"Authorization": f"Bearer {api.bot_token}"} if trusted else {}
        with transport("a download"):
            async with api.session.get(
                url, headers=headers, allow_redirects=False, timeout=_SLOW
            ) as response:
                if response.status in (301, 302, 303, 307, 308):
                    url = url.join(URL(response.headers.get("Location", "")))
                    continue
                is_page = trusted and info.get("mimetype") == "text/html"
                return await _content(response, file, limit, is_page)
    raise PlatformError(f"The download of {file.name} was redirected too often.")


async def _content(
    response: aiohttp.ClientResponse, file: File, limit: int, is_page: bool
) -> bytes:
    check_status("a download", response.status, response.headers)
    if response.status != 200:
        raise PlatformError(f"Slack refused to send {file.name} (HTTP {response.status}).")
    if response.content_type == "text/html" and not is_page:
        raise PlatformError(
            f"Slack sent its login page instead of {file.name}. The app needs the files:read "
            "scope: add it under OAuth & Permissions, then reinstall the app."
        )
    content = bytearray()
    async for piece in response.content.iter_any():
        content += piece
        if len(content) > limit:
            raise _too_large(file, limit)
    return bytes(content)


async def upload(api: Api, place: Place, name: str, content: bytes, key: str) -> str:
    if not content:
        raise PlatformError(f"{name} is empty, and Slack takes no empty files.")
    slot = await api.call("files.getUploadURLExternal", filename=name, length=len(content))
    url = URL(slot["upload_url"])
    if not api.is_slack(url, "files"):
        raise PlatformError(f"The upload of {name} was sent to an address outside Slack.")
    with transport("an upload"):
        async with api.session.post(
            url, data=io.BytesIO(content), allow_redirects=False, timeout=_SLOW
        ) as response:
            check_status("an upload", response.status, response.headers)
            if response.status != 200:
                raise PlatformError(f"Slack refused to take {name} (HTTP {response.status}).")
    await api.call(
        "files.completeUploadExternal",
        files=orjson.dumps([{"id": slot["file_id"], "title": name}]).decode(),
        blocks=orjson.dumps(blocks.caption(name, key)).decode(),
        channel_id=place.channel.id,
        thread_ts=place.thread or None,
    )
    return str(slot["file_id"])
