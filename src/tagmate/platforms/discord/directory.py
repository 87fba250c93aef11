"""What is known of servers and people. The Gateway keeps it fresh, and requests fill its gaps."""

import asyncio
import time
from dataclasses import replace

from tagmate.core.chat import Channel, ChannelUpdate, Deletion, Event, Listing, Person, Place, Role
from tagmate.platforms.cache import Cache
from tagmate.platforms.discord.api import UNKNOWN_MEMBER, Api, Refused
from tagmate.platforms.discord.reading import name_of
from tagmate.platforms.discord.servers import FORUMS, PRIVATE_THREAD, May, Room, Server, roles_of
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import Json, first, record, records

_UNKNOWN_USER = 10013
_DIRECT = 1
UNHEARD_SECONDS = 60  # For which a process that does not listen believes what it read of a server.


def direct_chat(room_id: str) -> Channel:
    return Channel("discord", "", room_id, kind="dm")


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._me = ""
        self._loading = asyncio.Lock()
        self.joined: set[str] = set()
        self.servers: dict[str, Server] = {}
        self._read_at: dict[str, float] = {}
        self.outages: dict[str, float] = {}  # Servers whose events stopped, and since when.
        self.members = Cache(self._member)  # By "server/user". A direct chat has no server.
        self.partners: Recent[str, str] = Recent()  # Whom each direct chat is with.
        self.homes: Recent[str, str] = Recent()  # The room that each message is in.
        self.titles: Recent[str, str] = Recent()  # For the threads that mentions will open.

    async def server(self, server_id: str) -> Server:
        if not self._is_current(server_id):
            async with self._loading:
                if not self._is_current(server_id):
                    server = await self._load(server_id)
                    if not self._is_current(server_id):  # The Gateway may have told of it since.
                        self.servers[server_id], self._read_at[server_id] = server, time.monotonic()
        return self.servers[server_id]

    def _is_current(self, server_id: str) -> bool:
        recent = self._read_at.get(server_id, 0) > time.monotonic() - UNHEARD_SECONDS
        return server_id in self.servers and bool(self._me or recent)

    async def _load(self, server_id: str) -> Server:
        call, server = self._api.call, Server(server_id, (await self._api.identity()).id)
        raw = record(await call("GET /guilds/{}", server_id))
        channels = await call("GET /guilds/{}/channels", server_id)
        member = await call("GET /guilds/{}/members/{}", server_id, server.me)
        server.describe(raw | {"channels": channels, "members": [member]})
        return server

    def knows(self, server_id: str, room_id: str) -> bool:
        server = self.servers.get(server_id)
        return not server_id or bool(server and room_id in server.rooms)

    async def room(self, server_id: str, room_id: str) -> Room:
        if not server_id:
            return Room(room_id, _DIRECT)
        server = await self.server(server_id)
        return server.rooms.get(room_id) or server.add(
            record(await self._api.call("GET /channels/{}", room_id))
        )

    async def locate(self, server_id: str, room_id: str) -> tuple[Channel, Room]:
        room = await self.room(server_id, room_id)
        if not server_id:
            return direct_chat(room_id), room
        return (await self.server(server_id)).channel(room), room

    async def person(self, server_id: str, user_id: str) -> Person:
        member = await self.members.get(f"{server_id}/{user_id}")
        if member is None:
            return Person(user_id, user_id, Role.OUTSIDER)
        return await self.person_from(server_id, member)

    async def person_from(self, server_id: str, member: Json) -> Person:
        user = record(member.get("user"))
        user_id, role = first(user, "id"), Role.MEMBER
        if user_id == (await self._api.identity()).id:
            role = Role.SELF
        elif user.get("bot") or user.get("system"):
            role = Role.BOT
        elif member.get("pending"):  # They have yet to accept the server's rules.
            role = Role.GUEST
        elif server_id:
            granted = (await self.server(server_id)).granted(user_id, roles_of(member))
            role = Role.ADMIN if granted & May.MANAGE_SERVER.value else role
        return Person(user_id, name_of(user, member), role)

    async def has_member(self, channel: Channel, user_id: str) -> bool:
        member = await self.members.get(f"{channel.workspace}/{user_id}")
        if member is None or not channel.workspace:
            return member is not None
        server = await self.server(channel.workspace)
        room = await self.room(server.id, channel.id)
        if not server.granted(user_id, roles_of(member), room) & May.VIEW_CHANNELS.value:
            return False
        if room.type != PRIVATE_THREAD:
            return True
        return (
            await self._someone("GET /channels/{}/thread-members/{}", room.id, user_id) is not None
        )

    async def _member(self, key: str) -> Json | None:
        server_id, _, user_id = key.partition("/")
        if server_id:
            return await self._someone("GET /guilds/{}/members/{}", server_id, user_id)
        user = await self._someone("GET /users/{}", user_id)
        return user and {"user": user}

    async def _someone(self, route: str, *ids: str) -> Json | None:
        try:
            return record(await self._api.call(route, *ids))
        except Refused as error:
            if error.code not in (UNKNOWN_MEMBER, _UNKNOWN_USER):
                raise
            return None

    def apply(self, kind: str, data: Json) -> list[Event]:
        """Follow a change that the Gateway reports, and return what it means for channels."""
        if kind == "READY":
            self._me = first(record(data.get("user")), "id")
            self.joined = {first(server, "id") for server in records(data.get("guilds"))}
            self.servers.clear()  # Changes since the last session were not reported.
            return []
        server_id = first(data, "guild_id", "id")
        if kind == "GUILD_DELETE" and data.get("unavailable"):
            self.outages.setdefault(server_id, time.time())
            return []
        if kind == "GUILD_CREATE" and not data.get("unavailable"):
            self.joined.add(server_id)
            self.servers[server_id] = Server(server_id, self._me)
            self.servers[server_id].describe(data)
            return []
        if not (server := self.servers.get(server_id)):
            return []
        if kind.startswith("THREAD_"):
            return _thread_changed(server, kind, data)
        before = server.visible()
        self._change(server, kind, data)
        after = server.visible()
        gone = [
            replace(channel, joined=False) for id_, channel in before.items() if id_ not in after
        ]
        changed = [channel for id_, channel in after.items() if channel != before.get(id_)]
        return [ChannelUpdate(channel) for channel in (*gone, *changed)]

    def _change(self, server: Server, kind: str, data: Json) -> None:
        match kind:
            case "GUILD_UPDATE":
                server.describe(data)
            case "GUILD_DELETE":
                server.rooms.clear()
                self.joined.discard(server.id)
                del self.servers[server.id]
            case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE":
                role = record(data.get("role"))
                server.roles[first(role, "id")] = role
            case "GUILD_ROLE_DELETE":
                server.roles.pop(first(data, "role_id"), None)
            case "GUILD_MEMBER_UPDATE":
                server.meet(data)
            case "CHANNEL_CREATE" | "CHANNEL_UPDATE":
                server.add(data)
            case "CHANNEL_DELETE":
                server.rooms.pop(first(data, "id"), None)


def _thread_changed(server: Server, kind: str, data: Json) -> list[Event]:
    if kind == "THREAD_LIST_SYNC":
        for thread in records(data.get("threads")):
            server.add(thread)
    elif kind in ("THREAD_CREATE", "THREAD_UPDATE"):
        room = server.add(data)
        if record(data.get("thread_metadata")).get("archived"):
            del server.rooms[room.id]  # Or there would be one more for every mention, for ever.
    elif kind == "THREAD_DELETE":
        room = Room.read(data)
        room = server.rooms.pop(room.id, room)
        channel, parent = server.channel(room), server.rooms.get(room.parent)
        events: list[Event] = [Listing(Place(channel, room.id), 0, float("inf"), frozenset())]
        if room.type == PRIVATE_THREAD:
            events.append(ChannelUpdate(replace(channel, joined=False)))
        elif parent and parent.type in FORUMS:  # Only there is the first message inside it.
            events.append(Deletion(channel, room.id))
        return events
    return []
