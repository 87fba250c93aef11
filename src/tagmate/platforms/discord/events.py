"""Discord's messages, reactions and clicks as Tagmate's events."""

from tagmate.core.chat import (
    Channel,
    Click,
    Deletion,
    Event,
    Message,
    Person,
    Place,
    Reaction,
    Role,
)
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.discord import reading
from tagmate.platforms.discord.api import Api
from tagmate.platforms.discord.directory import Directory
from tagmate.platforms.discord.servers import THREADS, Room
from tagmate.platforms.emoji import emoji_name
from tagmate.platforms.marks import unmarked
from tagmate.platforms.shapes import Json, array, first, record, records, string

_REPLY = 19
_SPEECH = (0, _REPLY, 20, 23)  # With what other bots answer to commands. The rest are notices.


def author_of(raw: Json) -> str:
    return first(record(raw.get("author")), "id")


class Translator:
    def __init__(self, api: Api, directory: Directory, codes: ButtonCodes) -> None:
        self._api, self._directory, self._codes = api, directory, codes

    async def translate(self, kind: str, data: Json, token: str = "") -> list[Event]:
        """`token` is what answers a click."""
        channel, room = await self._directory.locate(
            first(data, "guild_id"), first(data, "channel_id")
        )
        event: Event | None = None
        match kind:
            case "MESSAGE_CREATE" | "MESSAGE_UPDATE":
                event = await self.message(channel, room, data)
            case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK":
                ids = map(string, (data.get("id"), *array(data.get("ids"))))
                return [Deletion(channel, id_) for id_ in ids if id_]
            case "MESSAGE_REACTION_ADD" | "MESSAGE_REACTION_REMOVE":
                event = await self._reaction(channel, room, data, added=kind.endswith("ADD"))
            case "INTERACTION_CREATE":
                event = await self._click(channel, room, data, token)
        return [event] if event else []

    async def message(
        self, channel: Channel, room: Room, raw: Json, *, look_up: bool = True
    ) -> Message | None:
        """Without `look_up`, an author from history counts as a member, and costs no request."""
        id_ = first(raw, "id")
        if raw.get("type", 0) not in _SPEECH or not (id_ and author_of(raw)):
            return None
        directory, me = self._directory, (await self._api.identity()).id
        server = await directory.server(channel.workspace) if channel.workspace else None
        author = await self._author(channel, raw, look_up)
        answered = record(raw.get("referenced_message"))
        addressed = (
            not server
            or any(user.get("id") == me for user in records(raw.get("mentions")))
            or any(server.is_my_role(string(role)) for role in array(raw.get("mention_roles")))
        )
        words = reading.own_words(raw, server, me)
        lines = [
            room.name if id_ == room.id else "",  # A forum's post has a title.
            unmarked(words).rstrip() if author.role is Role.SELF else words,
            *reading.extras(raw, by_bot=author.role <= Role.BOT),
        ]
        files = reading.files_of(raw)
        if not (any(lines) or files):
            return None
        if addressed and answered and author_of(answered) != me:
            lines.append(reading.pointer(answered))
        directory.homes[id_] = room.id
        if not server:
            directory.partners.setdefault(room.id, author.name)
        elif addressed and room.type not in THREADS:
            directory.titles[id_] = reading.title_of(words)
        reference = record(raw.get("message_reference")) if raw.get("type") == _REPLY else {}
        return Message(
            Place(channel, room.conversation(id_)),
            id_,
            author,
            "\n".join(filter(None, lines)),
            reading.time_of(id_),
            addressed=addressed,
            edited_at=reading.edited_at(raw),
            files=files,
            reply_to=first(reference, "message_id"),
            # A reply pings whom it answers, with no mention in its text.
            by_reply=author_of(answered) == me
            and not (server is None or me in first(raw, "content") or raw.get("mention_roles")),
        )

    async def _author(self, channel: Channel, raw: Json, look_up: bool) -> Person:
        user = record(raw.get("author")) | ({"bot": True} if raw.get("webhook_id") else {})
        if "member" in raw:
            return await self._member(channel, record(raw["member"]) | {"user": user})
        if look_up and channel.workspace and not user.get("bot"):
            return await self._directory.person(channel.workspace, author_of(raw))
        return await self._directory.person_from(channel.workspace, {"user": user})

    async def _member(self, channel: Channel, member: Json) -> Person:
        """Events carry their author's roles as they are now, which spares a request later."""
        person = await self._directory.person_from(channel.workspace, member)
        self._directory.members.put(f"{channel.workspace}/{person.id}", member)
        return person

    async def _reaction(
        self, channel: Channel, room: Room, data: Json, *, added: bool
    ) -> Reaction | None:
        message_id, emoji = first(data, "message_id"), first(record(data.get("emoji")), "name")
        if not (message_id and emoji):
            return None
        if member := record(data.get("member")):
            person = await self._member(channel, member)
        else:
            person = await self._directory.person(channel.workspace, first(data, "user_id"))
        self._directory.homes[message_id] = room.id
        return Reaction(channel, message_id, person, emoji_name(emoji), added)

    async def _click(self, channel: Channel, room: Room, data: Json, token: str) -> Click | None:
        meaning = self._codes.read(first(record(data.get("data")), "custom_id"))
        member = record(data.get("member")) or {"user": data.get("user")}
        if not (meaning and first(record(member.get("user")), "id")):
            return None
        place = Place(channel, room.conversation(""))
        return Click(place, await self._member(channel, member), *meaning, token)
