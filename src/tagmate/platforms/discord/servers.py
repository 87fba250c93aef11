"""A server's roles and rooms, and what follows from them. A room is a channel or a thread."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntFlag

from tagmate.core.chat import Channel
from tagmate.platforms.shapes import Json, array, first, record, records, whole

THREADED = (0, 5)  # Text and announcement channels.
VOICE = (2, 13)  # Their text chat has no threads.
OPEN_THREADS = (10, 11)
PRIVATE_THREAD = 12
THREADS = (*OPEN_THREADS, PRIVATE_THREAD)
FORUMS = (15, 16)  # They hold nothing but threads.


class May(IntFlag):
    ADMINISTRATOR = 1 << 3
    MANAGE_SERVER = 1 << 5
    ADD_REACTIONS = 1 << 6
    VIEW_CHANNELS = 1 << 10
    SEND_MESSAGES = 1 << 11
    ATTACH_FILES = 1 << 15
    READ_MESSAGE_HISTORY = 1 << 16
    CREATE_PUBLIC_THREADS = 1 << 35
    SEND_MESSAGES_IN_THREADS = 1 << 38


@dataclass(frozen=True, slots=True)
class Room:
    id: str
    type: int
    name: str = ""
    parent: str = ""
    overwrites: tuple[tuple[str, int, int], ...] = ()  # A role or member, allowed, denied.

    @classmethod
    def read(cls, raw: Json) -> "Room":
        overwrites = tuple(
            (first(o, "id"), whole(o.get("allow")), whole(o.get("deny")))
            for o in records(raw.get("permission_overwrites"))
        )
        name, parent = first(raw, "name"), first(raw, "parent_id")
        return cls(first(raw, "id"), whole(raw.get("type")), name, parent, overwrites)

    def conversation(self, message_id: str) -> str:
        """A thread that starts from a message gets that message's id."""
        if self.type in THREADS:
            return self.id
        return message_id if self.type in THREADED else ""


@dataclass(slots=True)
class Server:
    id: str
    me: str
    name: str = ""
    owner: str = ""
    roles: dict[str, Json] = field(default_factory=dict)
    my_roles: list[str] = field(default_factory=list)
    rooms: dict[str, Room] = field(default_factory=dict)

    def describe(self, raw: Json) -> None:
        self.name, self.owner = first(raw, "name"), first(raw, "owner_id")
        self.roles = {first(role, "id"): role for role in records(raw.get("roles"))}
        for member in records(raw.get("members")):
            self.meet(member)
        for room in (*records(raw.get("channels")), *records(raw.get("threads"))):
            self.add(room)

    def meet(self, member: Json) -> None:
        if first(record(member.get("user")), "id") == self.me:
            self.my_roles = roles_of(member)

    def add(self, raw: Json) -> Room:
        room = Room.read(raw)
        self.rooms[room.id] = room
        return room

    def is_my_role(self, role_id: str) -> bool:
        """Only the role that Discord made for the bot. One that it shares means its people."""
        return record(self.roles.get(role_id, {}).get("tags")).get("bot_id") == self.me

    def granted(self, user: str, roles: Collection[str], room: Room | None = None) -> int:
        """Someone's permissions in the server, or in one of its rooms. -1 is all of them."""
        bits = 0
        for role in (self.id, *roles):  # @everyone has the server's id.
            bits |= whole(self.roles.get(role, {}).get("permissions"))
        if (user and user == self.owner) or bits & May.ADMINISTRATOR.value:
            return -1
        if room and room.type in THREADS and not (room := self.rooms.get(room.parent)):
            return 0
        if room and room.overwrites:
            for layer in ((self.id,), roles, (user,)):
                allowed = denied = 0
                for whom, allow, deny in room.overwrites:
                    if whom in layer:
                        allowed, denied = allowed | allow, denied | deny
                bits = bits & ~denied | allowed
        return bits

    def lets_me(self, room: Room, *wanted: May) -> bool:
        bits = self.granted(self.me, self.my_roles, room)
        return all(bits & may.value for may in (May.VIEW_CHANNELS, *wanted))

    def channel(self, room: Room) -> Channel:
        """A private thread has fewer readers than its parent, so it is a channel of its own."""
        if room.type in OPEN_THREADS:
            room = self.rooms.get(room.parent) or Room(room.parent, PRIVATE_THREAD)
        view = May.VIEW_CHANNELS.value
        hidden = room.type == PRIVATE_THREAD or any(deny & view for *_, deny in room.overwrites)
        public = not hidden and self.granted("", (), room) & view
        parent = room.parent if room.type == PRIVATE_THREAD else ""  # Else it is a category.
        where = "discord", self.id, room.id
        return Channel(*where, room.name, "public" if public else "private", parent=parent)

    def visible(self) -> dict[str, Channel]:
        """The channels that the bot can see, without any threads."""
        rooms = (r for r in self.rooms.values() if r.type in (*THREADED, *VOICE, *FORUMS))
        return {room.id: self.channel(room) for room in rooms if self.lets_me(room)}


def roles_of(member: Json) -> list[str]:
    return [role for role in array(member.get("roles")) if isinstance(role, str)]
