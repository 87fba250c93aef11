"""Microsoft Teams as a Tagmate platform."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from tagmate.core.chat import MENTION, Channel, Event, File, Message, Person, Place
from tagmate.core.errors import MessageGone, NotPrivate, PlatformError
from tagmate.core.http import Route
from tagmate.core.platform import Inbox, Limits, Page, Post
from tagmate.core.tasks import Tasks
from tagmate.platforms.shapes import Json, clean_name, first
from tagmate.platforms.teams import rendering
from tagmate.platforms.teams.api import Api, Refused, writing
from tagmate.platforms.teams.directory import ID, Directory
from tagmate.platforms.teams.endpoint import Endpoint
from tagmate.platforms.teams.events import EMOJI, MOST_NAMES, Translator
from tagmate.platforms.teams.files import Files
from tagmate.platforms.teams.history import History
from tagmate.platforms.teams.references import Reference, References
from tagmate.platforms.teams.settings import PATH, Settings

_REACTIONS = {ours: theirs for theirs, ours in reversed(EMOJI.items())}


class Teams:
    name = "teams"

    def __init__(self, settings: Settings, folder: Path) -> None:
        # An edit every 3 s is 1,200 of the 1,800 writes an hour that a conversation allows.
        self.limits = Limits(
            text=16_000,
            file_bytes=60 * 2**20,  # The most that OneDrive takes in one request.
            per_minute={"send": 120, "edit": 1500, "react": 60},
            tables=False,
        )
        self._settings, self._api = settings, Api(settings)
        self._references = References(folder / "chats")
        self._directory = Directory(self._api, self._references)
        self.caches = self._directory.caches
        self._files = Files(self._api, folder)
        self._translator = Translator(settings, self._references, self._directory, self._files)
        self._history = History(self._api, self._references, self._directory, self._translator)
        self._endpoint = Endpoint(self._api, self._translator)
        self.routes = (Route("POST", PATH, self._endpoint.handle, 2**20),)

    def reachable(self) -> None:
        self._endpoint.hosting.reachable()

    async def listen(self, inbox: Inbox) -> None:
        self._references.take_over()
        tasks = Tasks()
        tasks.start(self._tidy(), "teams files")
        try:
            await self._endpoint.listen(inbox)
        finally:
            await tasks.drain(0)

    async def _tidy(self) -> None:
        while True:
            await asyncio.to_thread(self._files.expire)
            await asyncio.sleep(3600)

    def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        return self._history.catch_up(since)

    async def read_thread(self, place: Place) -> Sequence[Message]:
        return await self._history.read_thread(self._references.of(place.channel), place.thread)

    async def backlog(self, channel: Channel, since: float, cursor: str) -> Page:
        return await self._history.backlog(self._references.of(channel), since, cursor)

    async def person(self, channel: Channel, person_id: str) -> Person:
        return await self._directory.person(self._references.of(channel), {"id": person_id})

    async def has_member(self, channel: Channel, person_id: str) -> bool:
        return bool(await self._directory.member(self._references.of(channel), person_id))

    async def has_guests(self, channel: Channel) -> bool:
        return await self._directory.has_guests(self._references.of(channel))

    async def send(self, place: Place, post: Post, key: str) -> str:
        chat = self._references.of(place.channel)
        url = chat.conversation(place.thread, "activities")
        return await self._post(url, await self._activity(chat, post, key))

    async def edit(self, place: Place, message_id: str, post: Post, key: str) -> None:
        chat = self._references.of(place.channel)
        url = chat.conversation(self.thread_of(place, message_id), "activities", message_id)
        activity = await self._activity(chat, post, key) | {"id": message_id}
        with writing(existing=True):
            await self._api.connector("an edit", "PUT", url, activity)

    async def delete(self, place: Place, message_id: str) -> None:
        chat = self._references.of(place.channel)
        url = chat.conversation(self.thread_of(place, message_id), "activities", message_id)
        with suppress(MessageGone), writing(existing=True):
            await self._api.connector("a deletion", "DELETE", url)

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        chat = self._references.of(place.channel)
        return await self._history.find_sent(chat, place.thread, key, since)

    async def download(self, channel: Channel, file: File, limit: int) -> bytes:
        return await self._files.download(self._references.of(channel), file, limit)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> str:
        chat = self._references.of(place.channel)
        activity = await self._files.share(chat, name, content, key)
        return await self._post(chat.conversation(place.thread, "activities"), activity)

    def thread_of(self, place: Place, message_id: str) -> str:
        chat = self._references.find(place.channel)
        return place.thread or (message_id if chat and chat.type == "channel" else "")

    def link(self, place: Place, message_id: str) -> str | None:
        chat = self._references.find(place.channel)
        if not (chat and chat.in_graph and message_id.isdecimal()):
            return None
        query = {"context": '{"contextType":"chat"}'}
        if chat.type == "channel":
            query = {"tenantId": self._settings.tenant, "groupId": chat.group}
            query["parentMessageId"] = place.thread or message_id
        where = quote(chat.graph(self._settings).name)
        return str(URL(f"https://teams.microsoft.com/l/message/{where}/{message_id}") % query)

    async def close(self) -> None:
        self._directory.close()
        await self._api.close()

    async def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        thread = self._translator.threads.get((channel.id, message_id))
        thread = thread or self.thread_of(Place(channel), message_id)
        path = "activities", message_id, "reactions", _REACTIONS.get(emoji, emoji)
        url = self._references.of(channel).conversation(thread, *path)
        await self._api.connector("a reaction", "PUT", url)

    async def whisper(self, place: Place, person_id: str, post: Post, token: str = "") -> None:
        """As a targeted message or, where Teams refuses those, in the person's own chat."""
        chat = self._references.of(place.channel)
        if chat.type == "personal" or not (entry := await self._directory.member(chat, person_id)):
            raise NotPrivate("Teams has no private note for this person here.")
        recipient = {"id": first(entry, "id"), "name": first(entry, "name")}
        activity = await self._activity(chat, post, "") | {
            "recipient": recipient | {"isTargeted": True}
        }
        url = chat.conversation(place.thread, "activities") % {"isTargetedActivity": "true"}
        with suppress(Refused):
            await self._api.connector("a private note", "POST", url, activity)
            return
        url = await self._personal_chat(chat, recipient)
        origin = {"chat": chat.id, "thread": place.thread}
        await self._post(url, await self._activity(chat, post, "", origin))

    async def _personal_chat(self, chat: Reference, person: Json) -> URL:
        tenant = self._settings.tenant
        wanted = {
            "isGroup": False,
            "bot": {"id": f"28:{self._settings.app_id}"},
            "members": [person],
        }
        wanted |= {"tenantId": tenant, "channelData": {"tenant": {"id": tenant}}}
        opened = await self._api.connector(
            "a chat", "POST", chat.connector("conversations"), wanted
        )
        if not ID.fullmatch(first(opened, "id")):
            raise NotPrivate("Teams opened no personal chat.")
        return chat.connector("conversations", opened["id"], "activities")

    async def _post(self, url: URL, activity: Json) -> str:
        with writing():
            answer = await self._api.connector("a message", "POST", url, activity)
        if not ID.fullmatch(message_id := first(answer, "id")):
            raise self._api.unreadable("a message")
        return message_id

    async def _activity(
        self, chat: Reference, post: Post, key: str, data: Json | None = None
    ) -> Json:
        people = {}
        mentioned = list(dict.fromkeys(tag[1] for tag in MENTION.finditer(post.text)))
        for person_id in mentioned[:MOST_NAMES]:
            with suppress(PlatformError):  # The text matters more than the notification.
                if entry := await self._directory.member(chat, person_id):
                    name = clean_name(first(entry, "name")) or person_id
                    people[person_id] = {"id": first(entry, "id"), "name": name}
        return rendering.activity(post, key, people, data)
