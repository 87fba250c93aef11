"""Telegram's updates as Tagmate's events."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import structlog

from tagmate.core.chat import (
    ChannelUpdate,
    Click,
    Event,
    Message,
    Person,
    Place,
    Reaction,
    Role,
)
from tagmate.core.platform import Inbox
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.emoji import emoji_name
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import Json, amount, first, quoted, record, records
from tagmate.platforms.telegram import reading
from tagmate.platforms.telegram.api import Identity
from tagmate.platforms.telegram.directory import Directory, role_of
from tagmate.platforms.telegram.ids import channel_of, digits, key_of, name_of

log = structlog.get_logger()

MESSAGES = ("message", "edited_message", "channel_post", "edited_channel_post")
KINDS = (*MESSAGES, "callback_query", "my_chat_member", "chat_member", "message_reaction")
TICK = "👌"  # Telegram has a fixed set of reactions, with no tick among them.
PRIVACY = "Privacy mode is on: in a group it hears little but /commands and replies to itself."
PRIVACY_FIX = (
    "Make the bot an admin of each group. Or send /setprivacy to @BotFather, choose Disable, "
    "and add the bot to each group again."
)

_COMMAND = re.compile(r"/([A-Za-z]\w{0,31})(?:@(\w+))?(?:\s+(.*))?", re.DOTALL)
_QUOTED = 300


def message_in(update: Json) -> Json:
    return next((record(update[kind]) for kind in MESSAGES if kind in update), {})


class Chains:
    """The newest request in each chain of replies, so that its author is the one answered.

    After a restart, an answer that was owed goes to the chain's first message instead.
    """

    def __init__(self) -> None:
        self._roots: Recent[tuple[str, str], str] = Recent()
        self._asks: Recent[tuple[str, str], str] = Recent()

    def sent(self, place: Place, key: str) -> None:
        self._roots[(place.channel.id, key)] = place.thread or key

    def heard(self, message: Message, *, asks: bool) -> None:
        chat = message.place.channel.id
        root = self._roots.get((chat, message.reply_to), message.reply_to)
        self._roots[(chat, message.id)] = root
        if asks:
            self._asks[(chat, root)] = message.id

    def to_answer(self, place: Place) -> str:
        return self._asks.get((place.channel.id, place.thread), place.thread)


@dataclass(frozen=True, slots=True)
class Translator:
    directory: Directory
    codes: ButtonCodes
    chains: Chains
    is_command: Callable[[str], bool]
    inbox: Inbox

    async def translate(self, updates: list[Json], me: Identity) -> list[Event]:
        """`updates` is one update, or the parts of an album."""
        update = updates[0]
        if raw := message_in(update):
            self.directory.saw(raw["chat"])
            if change := _change(raw, me):
                return [change]
            return await self._messages(list(map(message_in, updates)), update["update_id"], me)
        if click := update.get("callback_query"):
            return await self._click(click)
        if reaction := update.get("message_reaction"):
            return await self._reactions(reaction)
        if member := update.get("chat_member"):
            self.directory.changed(member["chat"]["id"], member["new_chat_member"])
        return _membership(update["my_chat_member"], me) if "my_chat_member" in update else []

    async def _messages(self, parts: list[Json], serial: int, me: Identity) -> list[Event]:
        message = await self._message(parts, me)
        if message is None:
            return []
        if message.edited_at:  # Edits within one second must still be in order.
            return [replace(message, edited_at=message.edited_at + serial % 10**6 / 10**6)]
        parent = _parent(parts[0])
        if parent and not _is_flowing(parts[0]["chat"]):
            self.chains.heard(message, asks=message.addressed or _is_from(parent, me))
        if not (message.addressed and parent):
            return [message]
        # What it replies to may never have been heard, and there is no history to ask.
        earlier = await self._message([parent], me)
        if earlier is None:
            return [message]
        return [replace(earlier, addressed=False, at=min(earlier.at, message.at)), message]

    async def _message(self, parts: list[Json], me: Identity) -> Message | None:
        raw = next((part for part in parts if part.get("caption")), parts[0])
        chat, parent = raw["chat"], _parent(raw)
        if not raw["message_id"] or _is_from(raw, me):
            return None
        text, addressed = self._words(raw, parts, me)
        files = tuple(file for part in parts for file in reading.files_of(part))
        if not (text or files):
            return None
        # Dates are whole seconds. Our own messages have finer times, and must sort among them.
        date = amount(raw["date"]) or time.time()
        at = min(max(date, time.time()), date + 0.999)
        author = await self._author(raw)
        return Message(
            _place(raw),
            key_of(chat["id"], raw["message_id"]),
            author,
            text,
            at=at,
            addressed=addressed and author.role > Role.BOT,
            edited_at=amount(raw.get("edit_date")),
            files=files,
            reply_to=key_of(chat["id"], parent["message_id"]) if parent else "",
            more_files="media_group_id" in raw,
        )

    def _words(self, raw: Json, parts: list[Json], me: Identity) -> tuple[str, bool]:
        """The text, and whether it is for the teammate."""
        private, parent = raw["chat"].get("type") == "private", _parent(raw)
        read = [reading.written(part, me) for part in parts]
        text = "\n".join(words for words, _ in read if words).strip() or reading.described(raw)
        if "forward_origin" in raw:
            return quoted(f"Forwarded from {reading.origin(raw)}:", text), private
        addressed = private or any(mentioned for _, mentioned in read)
        answers_us = _is_from(parent, me)
        if command := _COMMAND.fullmatch(text):
            name, bot, rest = command[1].lower(), (command[2] or "").lower(), command[3] or ""
            if bot not in ("", me.username.lower()):
                return text, private
            if name == "start" or (name == "ask" and not rest and not parent):
                return "help", addressed or bool(bot) or name == "ask"
            words = f"{name} {rest}".strip()
            if self.is_command(words):
                return rest if name == "ask" and rest else words, True
            addressed |= bool(bot)
        return text + (_reference(raw, parent) if addressed or answers_us else ""), addressed

    async def _author(self, raw: Json) -> Person:
        chat, behind = raw["chat"], record(raw.get("sender_chat"))
        if chat.get("type") == "channel" or raw.get("is_automatic_forward"):
            return Person(digits((behind or chat)["id"]), name_of(behind or chat), Role.BOT)
        if behind:  # `from` is then one placeholder for everyone, and anyone can own a channel.
            return Person(digits(behind["id"]), f"{name_of(behind)} (anonymous)", Role.GUEST)
        return await self.directory.person(chat, raw["from"], self.inbox, wrote=True)

    async def _click(self, query: Json) -> list[Event]:
        """The data may be made up, so it only names things. The runtime authorises the person."""
        raw, meant = record(query.get("message")), self.codes.read(first(query, "data"))
        if not (raw and meant):
            return []
        person = await self.directory.person(raw["chat"], query["from"], self.inbox)
        return [Click(_place(raw), person, *meant, token=first(query, "id"))]

    async def _reactions(self, change: Json) -> list[Event]:
        if "user" not in change:
            return []
        chat = change["chat"]
        person = await self.directory.person(chat, change["user"], self.inbox)
        old, new = (
            {first(reaction, "emoji") for reaction in records(change.get(side))} - {""}
            for side in ("old_reaction", "new_reaction")
        )
        key = key_of(chat["id"], change["message_id"])
        return [
            Reaction(channel_of(chat), key, person, _name(emoji), emoji in new)
            for emoji in (*sorted(old - new), *sorted(new - old))
        ]


def _name(emoji: str) -> str:
    return "white_check_mark" if emoji == TICK else emoji_name(emoji)


def _place(raw: Json) -> Place:
    """Intake moves a reply into the conversation of what it answers."""
    chat, channel = raw["chat"], channel_of(raw["chat"])
    if raw.get("is_topic_message"):  # Chains of replies have a `message_thread_id` too.
        return Place(channel, digits(raw["message_thread_id"]))
    alone = not _is_flowing(chat) and raw["message_id"]  # An ephemeral message has none.
    return Place(channel, key_of(chat["id"], raw["message_id"]) if alone else "")


def _is_flowing(chat: Json) -> bool:
    """Whether replies stay in the chat's or the topic's one conversation."""
    return chat.get("type") == "private" or bool(chat.get("is_forum"))


def _is_from(raw: Json, me: Identity) -> bool:
    return str(record(raw.get("from")).get("id")) == me.id


def _parent(raw: Json) -> Json:
    """Every message in a topic seems to reply to the topic's creation."""
    parent = record(raw.get("reply_to_message"))
    return {} if "forum_topic_created" in parent else parent


def _reference(raw: Json, parent: Json) -> str:
    """Which words a reply is about, where its conversation does not tell."""
    words = first(record(raw.get("quote")), "text")
    # A reply to a message with buttons steers or stops the work, so it is left as typed.
    if not words and _is_flowing(raw["chat"]) and "reply_markup" not in parent:
        words = first(parent, "text", "caption")
        words = words if len(words) <= _QUOTED else f"{words[:_QUOTED]}…"
    return f"\n{quoted('In reply to:', words)}" if words else ""


def _change(raw: Json, me: Identity) -> ChannelUpdate | None:
    channel = channel_of(raw["chat"])
    if new := raw.get("migrate_to_chat_id"):
        return ChannelUpdate(replace(channel, id=digits(new)), old_id=channel.id)
    if old := raw.get("migrate_from_chat_id"):
        return ChannelUpdate(channel, old_id=digits(old))
    joined = any(str(user.get("id")) == me.id for user in records(raw.get("new_chat_members")))
    if joined or raw.get("group_chat_created") or "new_chat_title" in raw:
        return ChannelUpdate(channel)
    return None


def _membership(change: Json, me: Identity) -> list[Event]:
    """A join is taken from its message in the chat instead.

    A migration also reports one, before it names the old id, and that would pose as a new chat.
    """
    channel = channel_of(change["chat"])
    role = role_of(change["new_chat_member"])
    if channel.kind == "dm":
        return []
    if role == Role.OUTSIDER:
        return [ChannelUpdate(replace(channel, joined=False))]
    if role != Role.ADMIN and not me.hears_all:
        log.warning(PRIVACY, chat=channel.id, fix=PRIVACY_FIX)
    return []
