"""Handing the Gateway's events over, in order within each server, without holding the socket up."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import structlog

from tagmate.core.chat import Channel, Event
from tagmate.core.errors import PlatformError
from tagmate.core.platform import Inbox
from tagmate.core.tasks import Tasks
from tagmate.platforms.discord.api import Api
from tagmate.platforms.discord.directory import Directory
from tagmate.platforms.discord.events import Translator, author_of
from tagmate.platforms.discord.gateway import Gateway
from tagmate.platforms.shapes import Json, first, record

log = structlog.get_logger()

MOST_PENDING = 5000  # Events past this are left to the catch-up.

_BUTTON, _DEFER = 3, 6
_CHANGES = ("READY", "GUILD_", "CHANNEL_CREATE", "CHANNEL_UPDATE", "CHANNEL_DELETE", "THREAD_")


class Listener:
    def __init__(
        self, api: Api, directory: Directory, translator: Translator, inbox: Inbox
    ) -> None:
        self._api, self._directory, self._translator = api, directory, translator
        self._inbox = inbox
        self._me = ""
        self._tasks = Tasks()
        self._last_in_line: dict[str, asyncio.Event] = {}

    async def run(self) -> None:
        try:
            await Gateway(self._api, self._inbox, self._dispatch).run()
        finally:
            await self._tasks.drain(0)

    def _dispatch(self, kind: str, data: Json) -> None:
        if kind == "READY":
            self._me = first(record(data.get("user")), "id")
        if kind.startswith(_CHANGES):
            if events := self._directory.apply(kind, data):
                self._start(self._in_turn, first(data, "guild_id", "id"), kind, data, events)
            if kind == "GUILD_CREATE" and first(data, "id") in self._directory.outages:
                self._inbox.missed()
        elif kind == "INTERACTION_CREATE" and data.get("type") == _BUTTON:
            self._start(self._click, kind, data)
        elif kind.startswith("MESSAGE_") and self._is_news(kind, data):
            if len(self._tasks) < MOST_PENDING:
                self._start(self._in_turn, first(data, "guild_id", "channel_id"), kind, data)
            else:
                self._inbox.missed()

    def _is_news(self, kind: str, data: Json) -> bool:
        if self._me in (author_of(data), data.get("user_id")) or not first(data, "channel_id"):
            return False
        # A pin, a preview or a new thread updates a message too. A bot may fill one in late.
        late = record(data.get("author")).get("bot")
        return kind != "MESSAGE_UPDATE" or bool(data.get("edited_timestamp") or late)

    def _start(self, handle: Callable[..., Awaitable[None]], *args: object) -> None:
        self._tasks.start(self._guarded(handle, *args), "discord event")

    async def _guarded(self, handle: Callable[..., Awaitable[None]], *args: object) -> None:
        try:
            await handle(*args)
        except Exception as error:
            log.warning("discord.event_missed", reason=repr(error))
            self._inbox.missed()

    async def _in_turn(
        self, line: str, kind: str, data: Json, events: Sequence[Event] = ()
    ) -> None:
        ahead, turn = self._last_in_line.get(line), asyncio.Event()
        self._last_in_line[line] = turn
        try:
            try:
                events = events or await self._translate(kind, data)
            finally:
                if ahead:
                    await ahead.wait()
            for event in events[:-1]:
                await self._inbox.receive(event)
        finally:
            turn.set()  # The next one wakes only once this one is inside its last `receive`.
            if self._last_in_line.get(line) is turn:
                del self._last_in_line[line]
        if events:
            await self._inbox.receive(events[-1])

    async def _translate(self, kind: str, data: Json, token: str = "") -> list[Event]:
        server_id, room_id = first(data, "guild_id"), first(data, "channel_id")
        # A new message brings all that is needed to read it. Anything else may take a request.
        free = kind == "MESSAGE_CREATE" and self._directory.knows(server_id, room_id)
        if free or await self._inbox.welcomes(Channel("discord", server_id, room_id)):
            return await self._translator.translate(kind, data, token)
        return []

    async def _click(self, kind: str, data: Json) -> None:
        """Discord wants an answer within three seconds, so a click waits for no other event."""
        secret, route = first(data, "token"), "POST /interactions/{}/{}/callback"
        token = f"{first(data, 'application_id')}/{secret}"
        try:
            await self._api.call(route, first(data, "id"), secret, body={"type": _DEFER})
        except PlatformError as error:  # The click still counts: it may be a Stop.
            log.info("discord.click_unanswered", reason=str(error))
        for event in await self._translate(kind, data, token):
            await self._inbox.receive(event)
