"""Reading back through Graph, where it is granted: what was missed, threads, and our own posts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import structlog
from yarl import URL

from tagmate.core.chat import Deletion, Event, Message, Place, Role
from tagmate.core.errors import PlatformError
from tagmate.core.platform import Page
from tagmate.platforms import marks
from tagmate.platforms.http import patiently
from tagmate.platforms.shapes import Json, decoded, first, iso_time, record, records
from tagmate.platforms.teams import reading
from tagmate.platforms.teams.api import Api, BadSecret, Refused
from tagmate.platforms.teams.directory import ID, Directory
from tagmate.platforms.teams.events import Translator, speaks_to
from tagmate.platforms.teams.files import shared_files
from tagmate.platforms.teams.references import Reference, References
from tagmate.platforms.urls import parse_url

log = structlog.get_logger()

AT_ONCE = 4
MOST_THREAD = 2000
MOST_CHAT = 200
BACKLOG_PAUSE = 3.0  # Graph allows a request a second for each channel.
_PAGE = {"$top": "50"}


def _changed(raw: Json) -> float:
    fields = "createdDateTime", "lastModifiedDateTime", "deletedDateTime"
    return max(iso_time(first(raw, field)) for field in fields)


def _created(raw: Json) -> float:
    return iso_time(first(raw, "createdDateTime"))


class History:
    def __init__(
        self, api: Api, references: References, directory: Directory, translator: Translator
    ) -> None:
        self._api, self._settings, self._references = api, api.settings, references
        self._directory, self._translator = directory, translator

    async def catch_up(self, since: float) -> AsyncIterator[Event]:
        failures: list[BaseException] = []
        try:
            await self._find_channels()
        except PlatformError as error:
            failures.append(error)
        chats = [chat for chat in self._references.known.values() if chat.joined]
        chats.sort(key=lambda chat: chat.type == "personal")
        for start in range(0, len(chats), AT_ONCE):
            jobs = (self._missed(chat, since) for chat in chats[start : start + AT_ONCE])
            for events in await asyncio.gather(*jobs, return_exceptions=True):
                if isinstance(events, BaseException):
                    failures.append(events)
                    continue
                for event in events:
                    yield event
        if failures:
            raise failures[0]

    async def _find_channels(self) -> None:
        """A team's installation covers its standard channels, also those never yet heard from."""
        known = self._references.known
        teams = {c.team: c for c in known.values() if c.joined and c.membership == "standard"}
        for team, chat in teams.items():
            for channel_id, listed in (await self._directory.channels_of(chat)).items():
                if channel_id not in known and listed.get("type") in (None, "standard"):
                    new = Reference(channel_id, chat.service_url, "channel", team, chat.group)
                    await self._references.save(new)

    async def _missed(self, chat: Reference, since: float) -> list[Event]:
        chat = chat if chat.in_graph else await self._directory.described(chat)
        found = [raw async for raw in self._since(chat, since) if _changed(raw) > since]
        events: list[Event] = []
        for raw in sorted(found, key=_created):
            chat = await self._directory.described(chat)
            if raw.get("deletedDateTime"):
                events.append(Deletion(chat.channel(self._settings), first(raw, "id")))
            elif not self._is_ours(raw) and (message := await self._message(chat, raw)):
                events.append(message)
        return events

    async def find_sent(self, chat: Reference, thread: str, key: str, since: float) -> str | None:
        mark = marks.mark(key)
        spellings = mark, mark.encode("unicode-escape").decode()
        async for raw in self._replies(chat, thread) if thread else self._since(chat, since):
            if self._is_ours(raw) and not raw.get("deletedDateTime"):
                parts = [record(raw.get("body")), *records(raw.get("attachments"))]
                if any(s in first(part, "content") for part in parts for s in spellings):
                    return first(raw, "id")
        return None

    async def read_thread(self, chat: Reference, thread: str) -> list[Message]:
        found: list[Json] = []
        if thread and chat.in_graph:
            with suppress(Refused):
                found.append(await self._get(chat.graph(self._settings, "messages", thread)))
        async for raw in self._replies(chat, thread) if thread else self._since(chat, 0):
            found.append(raw)
            if len(found) >= (MOST_THREAD if thread else MOST_CHAT):
                break
        return await self._messages(chat, found)

    async def backlog(self, chat: Reference, since: float, cursor: str) -> Page:
        if not chat.in_graph:
            return Page((), None)
        await asyncio.sleep(BACKLOG_PAUSE if cursor else 0)
        found, onward = await self._page(parse_url(cursor) or self._newest(chat), since)
        messages = await self._messages(chat, [raw for raw in found if _created(raw) > since])
        return Page(messages, str(onward) or None)

    def _newest(self, chat: Reference) -> URL:
        """Either way, what changed last comes first: in a channel, by whole threads."""
        chats = {"$orderby": "lastModifiedDateTime desc"}
        order = {"$expand": "replies"} if chat.type == "channel" else chats
        return chat.graph(self._settings, "messages") % (_PAGE | order)

    async def _since(self, chat: Reference, since: float) -> AsyncIterator[Json]:
        url = self._newest(chat) if chat.in_graph else URL()
        while url:
            found, url = await self._page(url, since)
            for raw in found:
                yield raw

    async def _replies(self, chat: Reference, thread: str) -> AsyncIterator[Json]:
        url = chat.graph(self._settings, "messages", thread, "replies") % _PAGE
        async for raw in self._rest(url if chat.in_graph else URL()):
            yield raw

    async def _page(self, url: URL, since: float) -> tuple[list[Json], URL]:
        """Messages with all their replies, and the next page unless it is older than `since`."""
        page = await self._listed(url)
        found: list[Json] = []
        for root in records(page.get("value")):
            more = self._rest(parse_url(first(root, "replies@odata.nextLink")))
            chain = [root, *records(root.get("replies")), *[raw async for raw in more]]
            if max(map(_changed, chain)) <= since:
                return found, URL()
            found += chain
        return found, parse_url(first(page, "@odata.nextLink"))

    async def _rest(self, url: URL) -> AsyncIterator[Json]:
        while url:
            page = await self._listed(url)
            for raw in records(page.get("value")):
                yield raw
            url = parse_url(first(page, "@odata.nextLink"))

    async def _listed(self, url: URL) -> Json:
        """Empty where Graph is not granted, which must not stop the work that asked."""
        try:
            return await self._get(url)
        except (Refused, BadSecret) as error:
            log.debug("teams.history_unreadable", reason=str(error))
            return {}

    async def _get(self, url: URL) -> Json:
        return await patiently(lambda: self._api.graph("its history", url))

    def _is_ours(self, raw: Json) -> bool:
        app = record(record(raw.get("from")).get("application"))
        return first(app, "id").lower() == self._settings.app_id

    async def _messages(self, chat: Reference, found: list[Json]) -> list[Message]:
        chat = await self._directory.described(chat)
        messages = [await self._message(chat, raw) for raw in sorted(found, key=_created)]
        return [message for message in messages if message]

    async def _message(self, chat: Reference, raw: Json) -> Message | None:
        message_id, account = first(raw, "id"), self._account(record(raw.get("from")))
        spoken = raw.get("messageType") == "message" and not raw.get("deletedDateTime")
        if not (spoken and account and ID.fullmatch(message_id)):
            return None
        author = await self._directory.person(chat, account)
        mentions = [
            await self._translator.mention(
                chat, self._account(record(m.get("mentioned"))), first(m, "mentionText"), number
            )
            for number, m in enumerate(records(raw.get("mentions")))
        ]
        body, attachments = record(raw.get("body")), records(raw.get("attachments"))
        read = reading.from_html if body.get("contentType") == "html" else reading.from_text
        text, tag = read(first(body, "content"), mentions), self._translator.own_tag
        cards = [reading.from_card(a) for a in attachments if ".card." in first(a, "contentType")]
        quote = _quote(attachments)
        asked = any(mention.tag == tag for mention in mentions) and speaks_to(tag, text)
        answered = chat.type != "channel" and self._is_ours({"from": quote.get("messageSender")})
        thread = (first(raw, "replyToId") or message_id) if chat.type == "channel" else ""
        if asked:  # It may get a reaction, which is addressed by its thread.
            self._translator.threads[chat.id, message_id] = thread
        return Message(
            Place(chat.channel(self._settings), thread),
            message_id,
            author,
            marks.unmarked("\n".join(filter(None, (text, *cards)))),
            _created(raw),
            addressed=author.role is not Role.SELF
            and (chat.type == "personal" or asked or answered),
            edited_at=iso_time(first(raw, "lastEditedDateTime")),
            files=tuple(shared_files(raw, author)),
            reply_to=first(quote, "messageId"),
            by_reply=answered and not asked and chat.type != "personal",
        )

    def _account(self, identities: Json) -> Json:
        """One of Graph's identities, as the connector would name it."""
        user, app = record(identities.get("user")), record(identities.get("application"))
        if user_id := first(user, "id"):
            return {"id": user_id, "name": first(user, "displayName")}
        if (app_id := first(app, "id").lower()) == self._settings.app_id:
            return {"id": app_id}
        return (
            {"id": f"28:{app_id}", "name": first(app, "displayName"), "type": "bot"} if app else {}
        )


def _quote(attachments: list[Json]) -> Json:
    for attachment in attachments:
        if attachment.get("contentType") == "messageReference":
            return record(decoded(first(attachment, "content")))
    return {}
