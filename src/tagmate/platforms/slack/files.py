"""Downloads and uploads."""

import io

import orjson
from yarl import URL

from tagmate.core.chat import File, Place
from tagmate.core.errors import PlatformError
from tagmate.platforms.http import SLOW, check_size, read_file
from tagmate.platforms.shapes import first, record
from tagmate.platforms.slack import blocks
from tagmate.platforms.slack.api import Api
from tagmate.platforms.urls import parse_url


async def download(api: Api, file: File, limit: int) -> bytes:
    check_size(file, file.size, limit)
    # Asking each time completes stubs, and honours deletions and changed access.
    info = record((await api.call("files.info", file=file.id)).get("file"))
    url = parse_url(first(info, "url_private_download", "url_private"))
    if info.get("is_external") or not api.is_slack(url, "files"):
        raise PlatformError(f"{file.name} is not stored in Slack, so it can't be downloaded.")

    def access(url: URL) -> dict[str, str]:
        if api.is_slack(url, "files"):
            return {"Authorization": f"Bearer {api.bot_token}"}
        if url.scheme != "https":
            raise PlatformError(f"The download of {file.name} was sent to an insecure address.")
        return {}

    async with api.fetch(url, file, access) as response:
        is_page = api.is_slack(response.url, "files") and info.get("mimetype") == "text/html"
        if response.content_type == "text/html" and not is_page:
            raise PlatformError(
                f"Slack sent its login page instead of {file.name}. The app needs the files:read "
                "scope: add it under OAuth & Permissions, then reinstall the app."
            )
        return await read_file(response, file, limit)


async def upload(api: Api, place: Place, name: str, content: bytes, key: str) -> str:
    if not content:
        raise PlatformError(f"{name} is empty, and Slack takes no empty files.")
    slot = await api.call("files.getUploadURLExternal", filename=name, length=len(content))
    url, file_id = parse_url(first(slot, "upload_url")), first(slot, "file_id")
    if not api.is_slack(url, "files"):
        raise PlatformError(f"The upload of {name} was sent to an address outside Slack.")
    response, _ = await api.exchange(
        "an upload", "POST", url, data=io.BytesIO(content), timeout=SLOW
    )
    api.check("an upload", response.status, response.headers)
    if response.status != 200:
        raise PlatformError(f"Slack refused to take {name} (HTTP {response.status}).")
    await api.call(
        "files.completeUploadExternal",
        files=orjson.dumps([{"id": file_id, "title": name}]).decode(),
        blocks=orjson.dumps(blocks.caption(name, key)).decode(),
        channel_id=place.channel.id,
        thread_ts=place.thread or None,
    )
    return file_id
