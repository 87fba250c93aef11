"""Discord as a Tagmate platform."""

from collections.abc import AsyncIterator, Sequence

from tagmate.core.chat import Channel, Event, File, Message, Person, Place
from tagmate.core.errors import NotPrivate, PlatformError
from tagmate.core.platform import Inbox, Limits, Page, Post, Unit
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.discord import files, rendering
from tagmate.platforms.discord.api import Api, Refused
from tagmate.platforms.discord.directory import Directory
from tagmate.platforms.discord.events import Translator
from tagmate.platforms.discord.history import History
from tagmate.platforms.discord.listener import Listener
from tagmate.platforms.discord.posting import Poster
from tagmate.platforms.discord.servers import FORUMS, May
from tagmate.platforms.emoji import EMOJI

_EPHEMERAL = 64


class Discord:
    name = "discord"

    def __init__(self, token: str, api_url: str) -> None:
        self.limits = Limits(
            text=rendering.TEXT,
            edit_every=1.5,  # Of five writes in five seconds, this leaves one for the answer.
            file_bytes=10 * 2**20,
            per_minute={"send": 60, "edit": 600, "react": 60},
            tables=False,
            overlapping=True,
        )
        self._api = Api(token, api_url)
        self._codes = ButtonCodes(100)
        self._directory = Directory(self._api)
        self._translator = Translator(self._api, self._directory, self._codes)
        self._history = History(self._api, self._directory, self._translator)
        self._poster = Poster(self._api, self._directory, self._history)
        self._inbox: Inbox | None = None

    async def listen(self, inbox: Inbox) -> None:
        self._inbox = inbox
        await Listener(self._api, self._directory, self._translator, inbox).run()

    def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        return self._history.catch_up(since, threads, self._welcomes)

    async def _welcomes(self, channel: Channel) -> bool:
        return self._inbox is not None and await self._inbox.welcomes(channel)

    async def read_thread(self, place: Place) -> Sequence[Message]:
        return await self._history.read_thread(place)

    async def backlog(self, channel: Channel, since: float, cursor: str) -> Page:
        return await self._history.backlog(channel, since, cursor)

    def unit(self, channel: Channel) -> Unit:
        if not channel.workspace:
            return Unit(
                channel.id, f"DM with {self._directory.partners.get(channel.id, 'someone')}"
            )
        server = self._directory.servers.get(channel.workspace)
        return Unit(channel.workspace, server.name if server else "")

    async def person(self, channel: Channel, person_id: str) -> Person:
        return await self._directory.person(channel.workspace, person_id)

    async def has_member(self, channel: Channel, person_id: str) -> bool:
        return await self._directory.has_member(channel, person_id)

    async def send(self, place: Place, post: Post, key: str) -> str:
        return await self._poster.send(place, rendering.body(post, key, self._codes), key)

    async def edit(self, place: Place, message_id: str, post: Post, key: str) -> None:
        await self._poster.change(
            "PATCH", place, message_id, rendering.body(post, key, self._codes)
        )

    async def delete(self, place: Place, message_id: str) -> None:
        await self._poster.change("DELETE", place, message_id)

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        return await self._poster.find(place, key, since)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> str:
        body = rendering.body(Post(footer=name), key, self._codes)
        body["attachments"] = [{"id": "0", "filename": name}]
        return await self._poster.send(place, body, key, (name, content))

    async def download(self, channel: Channel, file: File, limit: int) -> bytes:
        return await files.download(self._api, file, limit)

    async def whisper(self, place: Place, person_id: str, post: Post, token: str = "") -> None:
        if not token:
            raise NotPrivate("Discord shows a message to one person only in answer to a click.")
        body = rendering.body(post, "", self._codes)
        body["flags"] |= _EPHEMERAL
        try:
            await self._api.call("POST /webhooks/{}/{}", *token.split("/", 1), body=body)
        except Refused as error:
            raise NotPrivate(str(error)) from None

    async def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        room_id = self._directory.homes.get(message_id, channel.id)
        room = await self._directory.room(channel.workspace, room_id)
        server = self._directory.servers.get(channel.workspace)
        if emoji not in EMOJI or (server and not server.lets_me(room, May.ADD_REACTIONS)):
            raise PlatformError(f"The bot can't react with :{emoji}: there.")
        route = "PUT /channels/{}/messages/{}/reactions/{}/@me"
        await self._api.call(route, room_id, message_id, EMOJI[emoji])

    def thread_of(self, place: Place, message_id: str) -> str:
        server = self._directory.servers.get(place.channel.workspace)
        room = server.rooms.get(place.channel.id) if server else None
        if place.thread or not place.channel.workspace:
            return place.thread
        return room.conversation(message_id) if room and room.type not in FORUMS else message_id

    def link(self, place: Place, message_id: str) -> str | None:
        if not message_id.isdecimal():
            return None
        channel, server = place.channel, self._directory.servers.get(place.channel.workspace)
        room = server.rooms.get(channel.id) if server else None
        inside = place.thread != message_id or (room and room.type in FORUMS)
        room_id = self._directory.homes.get(message_id) or (inside and place.thread) or channel.id
        return f"https://discord.com/channels/{channel.workspace or '@me'}/{room_id}/{message_id}"

    async def close(self) -> None:
        self._directory.members.cancel()
        await self._api.close()
