"""Files: through the connector in personal chats, and through Graph elsewhere."""

import base64
import io
import mimetypes
import re
from contextlib import suppress
from pathlib import Path

import structlog
from yarl import URL

from tagmate.core.chat import File, Person
from tagmate.core.errors import PlatformError, RateLimited, Unclear
from tagmate.core.platform import Post
from tagmate.platforms import marks
from tagmate.platforms.http import NotSent, check_size, read_file
from tagmate.platforms.shapes import Json, first, record, records, whole
from tagmate.platforms.teams import rendering
from tagmate.platforms.teams.api import CONNECTOR, QUICK, SLOW, Api
from tagmate.platforms.teams.directory import ID
from tagmate.platforms.teams.references import Reference, Shelf
from tagmate.platforms.urls import parse_url, same_origin

log = structlog.get_logger()

MOST_FILES = 50
_PERSONAL = "application/vnd.microsoft.teams.file.download.info"
_PICTURE = re.compile(r"[\w/-]*/v3/attachments/[\w-]+/views/\w+")
_GRANT = "An administrator must grant the app {} in Entra; `tagmate doctor` shows whether it has."


def _file(name: str, *source: str) -> File:
    return File(" ".join(source), name, mimetypes.guess_type(name)[0] or "")


def shared_files(message: Json, author: Person) -> list[File]:
    """The files of a message as Graph gives it."""
    return [
        _file(first(a, "name") or "file", "shared", author.id, first(a, "contentUrl"))
        for a in records(message.get("attachments"))[:MOST_FILES]
        if a.get("contentType") == "reference"
    ]


class Files:
    def __init__(self, api: Api, folder: Path) -> None:
        self._api, self._settings = api, api.settings
        # A download address is itself the permission, so it stays out of the message store.
        self._addresses = Shelf(folder / "addresses", keep_seconds=24 * 3600)
        self._offers = Shelf(folder / "offers", keep_seconds=7 * 24 * 3600)

    def expire(self) -> None:
        self._addresses.expire()
        self._offers.expire()

    async def attached(
        self, chat: Reference, thread: str, id_: str, author: Person, activity: Json, html: str
    ) -> tuple[File, ...]:
        files = []
        for item in records(activity.get("attachments"))[:MOST_FILES]:
            kind, url = first(item, "contentType"), first(item, "contentUrl")
            if kind == _PERSONAL:
                files.append(file := _file(first(item, "name") or "file", "sent", author.id, url))
                address = first(record(item.get("content")), "downloadUrl")
                await self._addresses.put(f"{chat.id} {file.id}", address.encode())
            elif kind.startswith("image/") and url:
                name = first(item, "name") or f"image-{len(files) + 1}.png"
                files.append(_file(name, "picture", author.id, url))
        if chat.type != "personal" and chat.in_graph:
            # An activity lists no shared file, and only sometimes hints at one.
            path = (thread, "replies", id_) if thread not in ("", id_) else (id_,)
            message = chat.graph(self._settings, "messages", *path)
            files += shared_files(await self._in_graph(message, "<attachment " in html), author)
        return tuple(files)

    async def _in_graph(self, message: URL, hinted: bool) -> Json:
        try:
            if hinted or await self._api.file_access():
                return await self._api.graph("files", message, None, QUICK)
        except PlatformError as error:
            if hinted and isinstance(error, RateLimited | Unclear):
                raise  # Better late than an answer that overlooks the file.
            log.info("teams.files_unlisted", reason=str(error))
        return {}

    async def download(self, chat: Reference, file: File, limit: int) -> bytes:
        check_size(file, file.size, limit)
        kind, author, address = [*file.id.split(" ", 2), "", ""][:3]
        if kind == "picture":
            url = parse_url(address)
            if not (same_origin(url, URL(chat.service_url)) and _PICTURE.fullmatch(url.raw_path)):
                raise PlatformError(f"{file.name} is not stored in Teams, so I can't fetch it.")
            return await self._fetch(url, file, limit, await self._api.authorization(CONNECTOR))
        if kept := await self._addresses.get(f"{chat.id} {file.id}"):
            with suppress(NotSent):  # It lasts about an hour.
                return await self._fetch(self._stored(kept.decode(), file.name), file, limit, {})
        if not await self._api.file_access():
            again = "The link to it has run out, so send it again. " * (kind == "sent")
            raise PlatformError(
                f"I can't open {file.name}. {again or _GRANT.format('Files.Read.All')}".strip()
            )
        item = await self._item(chat, file, author, address)
        check_size(file, whole(item.get("size")), limit)
        url = self._stored(first(item, "@microsoft.graph.downloadUrl"), file.name)
        return await self._fetch(url, file, limit, {})

    async def _item(self, chat: Reference, file: File, author: str, address: str) -> Json:
        """The app can read every file, so a link alone must not open one."""
        share = "u!" + base64.urlsafe_b64encode(address.encode()).decode().rstrip("=")
        url = self._settings.graph_url / "shares" / share / "driveItem"
        item = await self._api.graph(file.name, url)
        if first(record(record(item.get("createdBy")).get("user")), "id").lower() == author:
            return item
        if chat.type == "channel" and chat.group:
            parent = record(item.get("parentReference"))
            if (first(parent, "driveId"), first(parent, "id")) == await self._folder(chat):
                return item
        raise PlatformError(
            f"I open only files that their sender made or that are in this channel's folder, "
            f"and {file.name} is neither. Upload a copy."
        )

    async def _folder(self, chat: Reference) -> tuple[str, str]:
        folder = await self._api.graph("its folder", chat.graph(self._settings, "filesFolder"))
        found = first(record(folder.get("parentReference")), "driveId"), first(folder, "id")
        if not all(found):
            raise PlatformError("This channel has no folder yet. Open its Files tab once.")
        return found

    def _stored(self, address: str, name: str) -> URL:
        if not self._settings.is_storage(url := parse_url(address)):
            raise PlatformError(f"The address of {name} is outside SharePoint and OneDrive.")
        return url

    async def _fetch(self, url: URL, file: File, limit: int, headers: dict[str, str]) -> bytes:
        def access(step: URL) -> dict[str, str]:
            if step is not url:  # Only the first gets the token.
                self._stored(str(step), file.name)
                return {}
            return headers

        async with self._api.fetch(url, file, access) as response:
            if response.content_type == "text/html" and file.media_type != "text/html":
                raise PlatformError(f"Teams sent a web page instead of {file.name}.")
            return await read_file(response, file, limit)

    async def share(self, chat: Reference, name: str, content: bytes, key: str) -> Json:
        """The activity that gives the chat this file."""
        if not content:
            raise PlatformError(f"{name} is empty, and Teams takes no empty files.")
        name = re.sub(r'["*:<>?/\\|#%\x00-\x1f]', "_", name).strip(" .") or "file"
        if chat.type == "personal":
            await self._offers.put(f"{chat.id} {key}", content)
            card = {"description": f"Save it?{marks.mark(key)}", "sizeInBytes": len(content)}
            context = {"acceptContext": {"key": key}, "declineContext": {"key": key}}
            return _attachment("consent", name, card | context)
        if chat.type != "channel":
            raise PlatformError("Teams lets a bot share files in channels and personal chats only.")
        if not chat.group or await self._api.file_access() != "write":
            raise PlatformError(_GRANT.format("Files.ReadWrite.All"))
        drive, folder = await self._folder(chat)
        url = self._settings.graph_url.joinpath("drives", drive, "items", f"{folder}:", f"{name}:")
        keep_both = {"@microsoft.graph.conflictBehavior": "rename"}
        item = await self._api.graph(name, url / "content" % keep_both, content, SLOW)
        label = re.sub(r"[^\w .-]|_", r"\\\g<0>", first(item, "name") or name)
        return rendering.activity(Post(f"📎 [{label}](<{first(item, 'webUrl')}>)"), key, {})

    async def consented(self, chat: Reference, activity: Json) -> None:
        """Someone answered the card that offers a file, perhaps days later."""
        answer = record(activity.get("value"))
        offer = f"{chat.id} {first(record(answer.get('context')), 'key')}"
        info, card = record(answer.get("uploadInfo")), first(activity, "replyToId")
        if answer.get("action") == "accept":
            if (content := await self._offers.get(offer)) is None:
                shown = rendering.activity(Post("I no longer have that file."), offer, {})
            else:
                shown = await self._put(info, content)
            await self._api.connector(
                "a message", "POST", chat.conversation("", "activities"), shown
            )
        self._offers.remove(offer)
        if ID.fullmatch(card):
            with suppress(PlatformError):
                url = chat.conversation("", "activities", card)
                await self._api.connector("a deletion", "DELETE", url)

    async def _put(self, info: Json, content: bytes) -> Json:
        name = first(info, "name")
        url = self._stored(first(info, "uploadUrl"), name)
        headers = {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"}
        await self._api.request(name, "PUT", url, SLOW, data=io.BytesIO(content), headers=headers)
        card = {field: first(info, field) for field in ("uniqueId", "fileType")}
        return _attachment("info", name, card, contentUrl=first(info, "contentUrl"))


def _attachment(kind: str, name: str, content: Json, **more: str) -> Json:
    card = {"contentType": f"application/vnd.microsoft.teams.card.file.{kind}", "name": name}
    return {"type": "message", "attachments": [card | more | {"content": content}]}
