"""Servers, rooms and messages, and what people do with them."""

import mimetypes
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote

BOT, ALICE, BOB, ADMIN, OWNER, OTHER_BOT = (f"90000000000000000{n}" for n in range(1, 7))
NAMES = {BOT: "Tagmate", ALICE: "Alice", BOB: "Bob", ADMIN: "Admin", OWNER: "Owner"}
NAMES[OTHER_BOT] = "Alerts"

TEXT, DM, VOICE, THREAD, PRIVATE_THREAD, FORUM = 0, 1, 2, 11, 12, 15
ADMINISTRATOR, MANAGE, REACT, VIEW, SEND, ATTACH, HISTORY, OPEN_THREADS, SEND_IN_THREADS = (
    1 << bit for bit in (3, 5, 6, 10, 11, 15, 16, 35, 38)
)
USUAL = REACT | VIEW | SEND | ATTACH | HISTORY | OPEN_THREADS | SEND_IN_THREADS


def user(id):
    bot = {"bot": True} if id in (BOT, OTHER_BOT) else {}
    return {"id": id, "username": NAMES[id].lower(), "global_name": NAMES[id], **bot}


def stamp(at=None):
    return datetime.fromtimestamp(at or time.time(), UTC).isoformat()


@dataclass(eq=False)
class Server:
    id: str
    name: str
    roles: dict = field(default_factory=dict)
    members: dict = field(default_factory=dict)  # Each one's roles.
    bot_role: str = ""

    def member(self, id):
        return {"user": user(id), "roles": list(self.members[id]), "nick": None, "pending": False}

    def json(self):
        return {
            "id": self.id,
            "name": self.name,
            "owner_id": OWNER,
            "roles": [*self.roles.values()],
        }


@dataclass(eq=False)
class Room:
    id: str
    type: int
    name: str = ""
    server: Server | None = None
    parent: "Room | None" = None
    owner: str = ""
    overwrites: dict = field(default_factory=dict)  # (allowed, denied) for a role or a member.
    members: set = field(default_factory=set)  # Of a private thread.
    archived: bool = False
    messages: dict = field(default_factory=dict)

    @property
    def where(self):
        return {"channel_id": self.id} | ({"guild_id": self.server.id} if self.server else {})

    def json(self):
        raw = {"id": self.id, "type": self.type, "name": self.name}
        raw["last_message_id"] = next(reversed(self.messages), None)
        if self.server:
            raw["guild_id"] = self.server.id
        if self.parent:
            state = {"archived": self.archived, "locked": False, "archive_timestamp": stamp()}
            return raw | {
                "parent_id": self.parent.id,
                "owner_id": self.owner,
                "thread_metadata": state,
            }
        overwrites = [
            {"id": id, "type": int(id in NAMES), "allow": str(allow), "deny": str(deny)}
            for id, (allow, deny) in self.overwrites.items()
        ]
        return raw | {"permission_overwrites": overwrites}

    def allows(self, wanted):
        """Whether the bot has these permissions here."""
        if not self.server:
            return True
        if BOT not in self.server.members or (
            self.type == PRIVATE_THREAD and BOT not in self.members
        ):
            return False
        held, bits = [self.server.id, *self.server.members[BOT]], 0
        for role in held:
            bits |= int(self.server.roles[role]["permissions"])
        for whom in (*held, BOT):
            allow, deny = (self.parent or self).overwrites.get(whom, (0, 0))
            bits = bits & ~deny | allow
        return bits & (wanted | VIEW) == wanted | VIEW


class World:
    """`emit` and `url` come from the server."""

    def __init__(self):
        self.servers, self.rooms, self.files, self.clicks = {}, {}, {}, {}
        self.written = {}  # The bot's messages and private notes, by server or direct chat.
        self.content_intent = True
        self._last_id = 0

    def new_id(self, at=None):
        id = int((at or time.time()) * 1000 - 1_420_070_400_000) << 22
        if not at:
            id = self._last_id = max(id, self._last_id + 1)
        return str(id)

    def describe(self, server):
        inside = [room for room in self.rooms.values() if room.server is server]
        channels = [room.json() for room in inside if not room.parent]
        more = {
            "channels": channels,
            "threads": self.active(server),
            "members": [server.member(BOT)],
        }
        return server.json() | more

    def active(self, server):
        threads = (room for room in self.rooms.values() if room.server is server and room.parent)
        return [room.json() for room in threads if room.allows(VIEW) and not room.archived]

    async def add_server(self, name):
        """Everyone is in it, the bot too."""
        id, managers, own = self.new_id(), self.new_id(), self.new_id()
        server = self.servers[id] = Server(id, name, bot_role=own)
        server.roles = {
            id: {"id": id, "name": "@everyone", "permissions": str(USUAL)},
            managers: {"id": managers, "name": "Managers", "permissions": str(MANAGE)},
            own: {"id": own, "name": "Tagmate", "permissions": "0", "tags": {"bot_id": BOT}},
        }
        server.members = {person: [] for person in NAMES} | {ADMIN: [managers], BOT: [own]}
        await self.emit("GUILD_CREATE", self.describe(server))
        return server

    async def kick_bot(self, server):
        del server.members[BOT]
        await self.emit("GUILD_DELETE", {"id": server.id})

    async def add_room(self, server, name, type=TEXT, overwrites=None):
        room = Room(self.new_id(), type, name, server, overwrites=overwrites or {})
        self.rooms[room.id] = room
        await self.emit("CHANNEL_CREATE", room.json())
        return room

    async def overwrite(self, room, whom, allow=0, deny=0):
        room.overwrites[whom] = allow, deny
        await self.emit("CHANNEL_UPDATE", room.json())

    def direct_chat(self):
        room = Room(self.new_id(), DM)
        return self.rooms.setdefault(room.id, room)

    async def add_thread(self, parent, name, owner=ALICE, root=None, members=None):
        """With `members`, it is private."""
        type = PRIVATE_THREAD if members else THREAD
        room = Room(root or self.new_id(), type, name, parent.server, parent, owner)
        self.rooms[room.id], room.members = room, set(members or ())
        await self.tell(room, "THREAD_CREATE", room.json())
        if root:  # It opens with a pointer to the message that it starts from.
            await self.say(room, owner, "", type=21)
            await self.tell_of(parent, "MESSAGE_UPDATE", parent.messages[root])
        return room

    async def archive(self, thread, archived=True):
        thread.archived = archived
        await self.tell(thread, "THREAD_UPDATE", thread.json())

    async def delete_room(self, room):
        del self.rooms[room.id]
        await self.emit("THREAD_DELETE" if room.parent else "CHANNEL_DELETE", room.json())

    async def say(self, room, author, text, *, files=None, reply_to=None, at=None, **more):
        """Returns the message's id. `at` puts it in the past, and so in the history alone."""
        if room.archived:
            await self.archive(room, False)
        opens_post = room.parent and room.parent.type == FORUM and not room.messages
        id = room.id if opens_post else self.new_id(at)
        raw = {"id": id, "channel_id": room.id, "type": 0, "author": user(author)}
        raw |= {"timestamp": stamp(at), "edited_timestamp": None, "embeds": [], "components": []}
        raw["attachments"] = [self._attach(room, *item) for item in (files or {}).items()]
        if reply_to in room.messages:
            raw |= {"type": 19, "referenced_message": room.messages[reply_to]}
            raw["message_reference"] = room.where | {"message_id": reply_to}
        room.messages[id] = raw | _content(text) | more
        if not at:
            await self.tell_of(room, "MESSAGE_CREATE", room.messages[id])
        return id

    async def edit(self, room, id, text, **more):
        room.messages[id] |= _content(text) | {"edited_timestamp": stamp(), **more}
        await self.tell_of(room, "MESSAGE_UPDATE", room.messages[id])

    async def delete(self, room, *ids):
        for id in ids:
            del room.messages[id]
        if len(ids) == 1:
            await self.tell(room, "MESSAGE_DELETE", room.where | {"id": ids[0]})
        else:
            await self.tell(room, "MESSAGE_DELETE_BULK", room.where | {"ids": ids})

    async def react(self, room, id, who, emoji, added=True):
        data = room.where | {"message_id": id, "user_id": who, "emoji": {"id": None, "name": emoji}}
        if added and room.server:
            data["member"] = room.server.member(who)
        await self.tell(room, f"MESSAGE_REACTION_{'ADD' if added else 'REMOVE'}", data)

    async def click(self, who, message, label):
        room, token = self.rooms[message["channel_id"]], secrets.token_urlsafe(48)
        [button] = [button for button in buttons(message) if button["label"] == label]
        click = {"id": self.new_id(), "application_id": BOT, "type": 3, "token": token}
        click |= {"data": {"component_type": 2, "custom_id": button["custom_id"]}, **room.where}
        click |= {"member": room.server.member(who)} if room.server else {"user": user(who)}
        self.clicks[token] = {"who": who, "room": room, "at": time.monotonic(), "answered": False}
        await self.emit("INTERACTION_CREATE", click | {"message": message, "channel": room.json()})

    def shown(self, room, raw):
        """Without the intent, the bot reads only what is meant for it."""
        meant = not room.server or BOT in (
            person["id"] for person in (raw["author"], *raw["mentions"])
        )
        hidden = {"content": "", "attachments": [], "embeds": [], "components": []}
        return raw if meant or self.content_intent else raw | hidden

    async def tell_of(self, room, kind, raw):
        data = self.shown(room, raw) | room.where
        if room.server and "webhook_id" not in raw:
            data["member"] = room.server.member(raw["author"]["id"])
            del data["member"]["user"]
        await self.tell(room, kind, data)

    async def tell(self, room, kind, data):
        if room.allows(VIEW):
            await self.emit(kind, data)

    def _attach(self, room, name, content):
        id = self.new_id()
        self.files[id] = content
        url = f"{self.url}/attachments/{room.id}/{id}/{quote(name)}?hm=signed"
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        return {"id": id, "filename": name, "size": len(content), "url": url, "content_type": kind}


def buttons(message):
    return [button for row in message.get("components") or () for button in row["components"]]


def _content(text):
    people = dict.fromkeys(id for id in re.findall("<@!?([0-9]+)>", text) if id in NAMES)
    roles = re.findall("<@&([0-9]+)>", text)
    return {"content": text.strip(), "mentions": list(map(user, people)), "mention_roles": roles}
