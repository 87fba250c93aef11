"""Activities as Tagmate's events."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tagmate.core.chat import (
    ChannelUpdate,
    Click,
    Deletion,
    Event,
    Message,
    Person,
    Place,
    Reaction,
    Role,
)
from tagmate.core.errors import PlatformError
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import Json, clean_name, first, iso_time, record, records
from tagmate.platforms.teams import reading
from tagmate.platforms.teams.directory import ID, Directory, id_of
from tagmate.platforms.teams.files import Files
from tagmate.platforms.teams.reading import Mention
from tagmate.platforms.teams.references import Reference, References
from tagmate.platforms.teams.settings import Settings

MOST_NAMES = 30  # Looked up for one message. Further mentions are only text.
# Teams' names for reactions, where they differ from Tagmate's.
EMOJI = {
    "like": "+1",
    "yes": "+1",
    "no": "-1",
    "laugh": "laughing",
    "surprised": "open_mouth",
    "sad": "cry",
    "1f440_eyes": "eyes",
    "2705_whiteheavycheckmark": "white_check_mark",
}
_REMOVED = ("channelDeleted", "teamDeleted", "teamHardDeleted")


def speaks_to(tag: str, text: str) -> bool:
    """Whether a mention is in the author's own words, rather than only in a quote."""
    return tag not in text or any(tag in line for line in text.split("\n") if line[:2] != "> ")


class Translator:
    def __init__(
        self, settings: Settings, references: References, directory: Directory, files: Files
    ) -> None:
        self._settings, self._references = settings, references
        self._directory, self._files = directory, files
        # Of recent messages, to react to them.
        self.threads: Recent[tuple[str, str], str] = Recent()

    async def translate(self, activity: Json) -> Sequence[Event]:
        """Raises if its author can't be looked up, or its reference can't be stored."""
        kind, chat = activity.get("type"), await self._remember(activity)
        if chat is None:
            return []
        if kind in ("conversationUpdate", "installationUpdate"):
            return await self._changed(chat, activity)
        chat = await self._directory.described(chat)
        if kind == "messageDelete":
            gone = first(activity, "id")
            return [Deletion(chat.channel(self._settings), gone)] if gone else []
        if not id_of(record(activity.get("from"))):
            return []
        if kind == "messageReaction":
            return await self._reactions(chat, activity)
        if kind == "invoke" and activity.get("name") == "fileConsent/invoke":
            await self._files.consented(chat, activity)
        elif kind == "message" and activity.get("value") and not activity.get("text"):
            return await self._click(chat, activity)
        elif kind in ("message", "messageUpdate") and ID.fullmatch(first(activity, "id")):
            return await self._message(chat, activity)
        return []

    async def mention(self, chat: Reference, account: Json, label: str, number: int) -> Mention:
        """Someone's tag. A name decides nothing, so the message does not depend on it."""
        label = label.replace("\xa0", " ").strip()
        if first(account, "id") == self._directory.me.id:
            return Mention(label, self.own_tag)
        if number < MOST_NAMES and account.get("type", "person") == "person":
            with suppress(PlatformError):
                if entry := await self._directory.member(chat, first(account, "id")):
                    name = clean_name(first(entry, "name") or label)
                    return Mention(label, f"<@{id_of(entry)}|{name}>")
        return Mention(label, f"@{label}")

    @property
    def own_tag(self) -> str:
        return f"<@{self._directory.me.id}|{self._directory.me.name}>"

    async def _remember(self, activity: Json) -> Reference | None:
        conversation, data = (record(activity.get(k)) for k in ("conversation", "channelData"))
        chat_id, threaded, _ = first(conversation, "id").partition(";messageid=")
        if not ID.fullmatch(chat_id):
            return None
        kind = first(conversation, "conversationType") or ("channel" if threaded else "groupChat")
        url = first(activity, "serviceUrl")
        chat = self._references.known.get(chat_id) or Reference(chat_id, url, kind)
        team = first(record(data.get("team")), "id") or first(data, "teamsTeamId")
        if kind == "channel" and ID.fullmatch(team):
            chat = replace(chat, team=team)
        if first(channel := record(data.get("channel")), "id") == chat_id:
            chat = replace(chat, membership=first(channel, "type") or chat.membership)
        if activity.get("type") == "message":  # Only a member of the chat hears one.
            chat = replace(chat, joined=True)
        if kind == "personal" and (author := record(activity.get("from"))).get("aadObjectId"):
            chat = replace(chat, user=id_of(author))
        elif kind == "groupChat":
            chat = replace(chat, name=clean_name(first(conversation, "name")) or chat.name)
        if name := clean_name(first(record(activity.get("recipient")), "name")):
            self._directory.me = replace(self._directory.me, name=name)
        return await self._references.save(replace(chat, service_url=url))

    async def _changed(self, chat: Reference, activity: Json) -> list[Event]:
        added, removed = (records(activity.get(k)) for k in ("membersAdded", "membersRemoved"))
        self._directory.forget(chat, added + removed)
        data, action = record(activity.get("channelData")), first(activity, "action")
        event, bot = first(data, "eventType"), _bot_id(activity)
        about = first(record(data.get("channel")), "id")
        if event.startswith("channel") and about != chat.id:  # It comes through General.
            if about not in self._references.known:
                return []
            chat = self._references.known[about]
        if action == "remove" or event in _REMOVED or any(m.get("id") == bot for m in removed):
            # A private or shared channel has an installation of its own.
            alone = event.startswith("channel") or chat.membership in ("private", "shared")
            gone = [chat] if alone else self._directory.with_team(chat)
            chats = [await self._references.save(replace(c, joined=False)) for c in gone]
            return [ChannelUpdate(c.channel(self._settings)) for c in chats]
        if action == "add" or event == "channelRestored" or any(m.get("id") == bot for m in added):
            chat = await self._references.save(replace(chat, joined=True))
        before = chat
        chat = await self._directory.described(chat)
        invited = action == "add" or any(m.get("id") == bot for m in added)
        news = invited or chat != before or event.startswith("channel")
        return [ChannelUpdate(chat.channel(self._settings))] if news else []

    async def _author(self, chat: Reference, activity: Json) -> Person:
        if first(author := record(activity.get("from")), "id") == _bot_id(activity):
            return self._directory.me
        return await self._directory.person(chat, author, first(activity, "localTimezone"))

    def _place(self, chat: Reference, activity: Json, own_id: str = "") -> Place:
        thread = first(record(activity.get("conversation")), "id").partition(";messageid=")[2]
        thread = thread if ID.fullmatch(thread) else own_id
        return Place(chat.channel(self._settings), thread if chat.type == "channel" else "")

    async def _message(self, chat: Reference, activity: Json) -> list[Event]:
        if (author := await self._author(chat, activity)).role is Role.SELF:
            return []
        message_id, attachments = activity["id"], records(activity.get("attachments"))
        place, bot = self._place(chat, activity, message_id), _bot_id(activity)
        mentions = await self._mentions(chat, activity)
        # `text` leaves out links' addresses, code and quotes.
        html = "".join(first(a, "content") for a in attachments if _is(a, "text/html"))
        if html or activity.get("textFormat") == "xml":
            text = reading.from_html(html or first(activity, "text"), mentions)
        else:
            text = reading.from_text(first(activity, "text"), mentions)
        cards = [
            reading.from_card(a) for a in attachments if _is(a, "application/vnd.microsoft.card")
        ]
        quote = next((record(e.get("quotedReply")) for e in _entities(activity, "quotedReply")), {})
        tagged = any(m.tag == self.own_tag for m in mentions) and speaks_to(self.own_tag, text)
        answered = chat.type != "channel" and quote.get("senderId") == bot
        files = await self._files.attached(chat, place.thread, message_id, author, activity, html)
        stamped = iso_time(first(activity, "timestamp")) or time.time()
        self.threads[chat.id, message_id] = place.thread
        message = Message(
            place,
            message_id,
            author,
            "\n".join(filter(None, (text, *cards))),
            # An id is the time of writing in milliseconds, which an edit's timestamp is not.
            int(message_id) / 1000 if re.fullmatch("[0-9]{13}", message_id) else stamped,
            addressed=chat.type == "personal" or tagged or answered,
            edited_at=stamped if activity["type"] == "messageUpdate" else 0,
            files=files,
            reply_to=first(quote, "messageId"),
            by_reply=answered and not tagged and chat.type != "personal",
        )
        return [message]

    async def _mentions(self, chat: Reference, activity: Json) -> list[Mention]:
        found = []
        for number, entity in enumerate(_entities(activity, "mention")):
            account = record(entity.get("mentioned"))
            label = reading.from_text(first(entity, "text"), ()).removeprefix("@")
            label = label or first(account, "name")
            if first(account, "id") == _bot_id(activity):
                account = {"id": self._directory.me.id}
            found.append(await self.mention(chat, account, label, number))
        return found

    async def _click(self, chat: Reference, activity: Json) -> list[Event]:
        data, place = record(activity.get("value")), self._place(chat, activity)
        if chat.type == "personal" and first(data, "chat") in self._references.known:
            # A private note about another chat. That chat's roster decides who the clicker is.
            chat = await self._directory.described(self._references.known[data["chat"]])
            thread = first(data, "thread") if ID.fullmatch(first(data, "thread")) else ""
            place = Place(chat.channel(self._settings), thread)
        person = await self._author(chat, activity)
        return [Click(place, person, first(data, "action"), first(data, "value"))]

    async def _reactions(self, chat: Reference, activity: Json) -> list[Event]:
        person, channel = await self._author(chat, activity), chat.channel(self._settings)
        if person.role is Role.SELF or not (message_id := first(activity, "replyToId")):
            return []
        return [
            Reaction(channel, message_id, person, EMOJI.get(name, name), added)
            for field, added in (("reactionsAdded", True), ("reactionsRemoved", False))
            for reaction in records(activity.get(field))
            if (name := first(reaction, "type").partition("-tone")[0])
        ]


def _bot_id(activity: Json) -> str:
    return first(record(activity.get("recipient")), "id") or "unknown"


def _entities(activity: Json, kind: str) -> list[Json]:
    return [entity for entity in records(activity.get("entities")) if entity.get("type") == kind]


def _is(attachment: Json, kind: str) -> bool:
    return first(attachment, "contentType").startswith(kind)
