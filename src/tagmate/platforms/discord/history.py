"""Reading back from Discord: what was missed, a whole thread, and a channel's past."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

import orjson

from tagmate.core.chat import Channel, Event, Listing, Message, Place
from tagmate.core.errors import MessageGone, PlatformError
from tagmate.core.platform import Page
from tagmate.platforms.discord.api import Api, Refused
from tagmate.platforms.discord.directory import Directory
from tagmate.platforms.discord.events import Translator, author_of
from tagmate.platforms.discord.reading import edited_at, id_at, time_of
from tagmate.platforms.discord.servers import FORUMS, OPEN_THREADS, THREADED, May
from tagmate.platforms.http import patiently
from tagmate.platforms.shapes import Json, first, iso_time, record, records, whole

PAGE = 100
AT_ONCE = 8
BATCH_PAUSE = 0.3  # A long catch-up leaves a good part of the overall rate to answers.
REREAD = 20  # Tracked threads that are checked for edits and deletions even with no new reply.
MOST_THREAD = 2000
BACKLOG_PAUSE = 0.5


class _Gap(NamedTuple):
    server: str
    room: str
    since: float
    active_at: float = math.inf


def _last_active(thread: Json) -> float:
    return time_of(first(thread, "last_message_id", "id"))


class History:
    def __init__(self, api: Api, directory: Directory, translator: Translator) -> None:
        self._api, self._directory, self._translator = api, directory, translator

    async def catch_up(
        self, since: float, threads: Sequence[Place], welcomes: Callable[[Channel], Awaitable[bool]]
    ) -> AsyncIterator[Event]:
        outages = dict(self._directory.outages)
        failure: BaseException | None = None
        # Discord gives a bot no list of its direct chats.
        direct = (place.channel for place in threads if place.channel.kind == "dm")
        gaps = [_Gap("", channel.id, since) for channel in direct if await welcomes(channel)]
        for server_id in sorted(self._directory.joined):
            if await welcomes(Channel("discord", server_id, "")):
                # The margin covers an outage that Discord reported late.
                start = min(since, outages.get(server_id, math.inf) - 60)
                try:
                    gaps += await patiently(partial(self._gaps, server_id, start, threads))
                except PlatformError as error:
                    failure = error
        # Channels come first, so that a thread's first message is heard before its replies.
        gaps.sort(key=lambda gap: -gap.active_at)
        for n in range(0, len(gaps), AT_ONCE):
            await asyncio.sleep(BATCH_PAUSE if n else 0)
            jobs = (patiently(partial(self._missed, *gap[:3])) for gap in gaps[n : n + AT_ONCE])
            for events in await asyncio.gather(*jobs, return_exceptions=True):
                if isinstance(events, BaseException):
                    failure = events
                    continue
                for event in events:
                    yield event
        if failure:
            raise failure
        for server_id in outages:
            self._directory.outages.pop(server_id, None)

    async def _gaps(self, server_id: str, since: float, threads: Sequence[Place]) -> list[_Gap]:
        server = await self._directory.server(server_id)
        last = {server.add(t).id: _last_active(t) for t in await self.active_threads(server_id)}
        tracked = [place.thread for place in threads if place.channel.workspace == server_id]
        rooms = dict.fromkeys(filter(None, tracked[:REREAD]), since)
        rooms |= {id_: at for id_, at in last.items() if at > since}
        rooms |= {id_: math.inf for id_ in server.visible() if server.rooms[id_].type not in FORUMS}
        return [_Gap(server_id, id_, since, at) for id_, at in rooms.items()]

    async def _missed(self, server_id: str, room_id: str, since: float) -> list[Event]:
        try:
            channel, room = await self._directory.locate(server_id, room_id)
        except Refused as error:
            if error.status not in (403, 404):
                raise
            return []
        server = self._directory.servers.get(server_id)
        if server and not server.lets_me(room, May.READ_MESSAGE_HISTORY):
            return []
        asked, me = self._api.clock(), (await self._api.identity()).id
        found = page = await self._page(room_id)
        while len(page) == PAGE and time_of(page[0]["id"]) > since:
            page = await self._page(room_id, before=page[0]["id"])
            found = page + found
        if not found:  # So it also looks when a permission is missing, and that deletes nothing.
            return []
        events: list[Event] = []
        for raw in found:
            if max(time_of(raw["id"]), edited_at(raw)) > since and author_of(raw) != me:
                message = await patiently(partial(self._translator.message, channel, room, raw))
                events += [message] if message else []
        # Another message may share the oldest one's millisecond, and be on the next page.
        start = time_of(found[0]["id"]) + 0.001 if len(page) in (0, PAGE) else 0
        end, ids = max(asked, time_of(found[-1]["id"]) - 1), frozenset(raw["id"] for raw in found)
        return [*events, Listing(Place(channel, room.conversation("")), start, end, ids)]

    async def active_threads(self, server_id: str) -> list[Json]:
        listed = record(await self._api.call("GET /guilds/{}/threads/active", server_id))
        return records(listed.get("threads"))

    async def _page(self, room_id: str, **where: str) -> list[Json]:
        """Oldest first. Empty if the room is gone or closed to the bot.

        It waits out a limit, since a reader that began again would meet it at the same page.
        """
        query = {"limit": str(PAGE)} | {name: id_ for name, id_ in where.items() if id_}
        read = partial(self._api.call, "GET /channels/{}/messages", room_id, query=query)
        try:
            page = await patiently(read)
        except Refused as error:
            if error.status not in (403, 404):
                raise
            return []
        numbered = (m for m in records(page) if first(m, "id").isdecimal())
        return sorted(numbered, key=lambda m: whole(m["id"]))

    async def after(self, room_id: str, since: float) -> AsyncIterator[Json]:
        last = id_at(since)
        while last:
            page = await self._page(room_id, after=last)
            for raw in page:
                yield raw
            last = page[-1]["id"] if len(page) == PAGE else ""

    async def read_thread(self, place: Place) -> list[Message]:
        channel, room_id = place.channel, place.thread or place.channel.id
        found = page = await self._page(room_id)
        while place.thread and len(page) == PAGE and len(found) < MOST_THREAD:
            page = await self._page(room_id, before=page[0]["id"])
            found = page + found
        messages = await self._translated(channel, room_id, found)
        parent = await self._directory.room(channel.workspace, channel.id)
        if place.thread and parent.type in THREADED:
            with contextlib.suppress(MessageGone, Refused):  # Not every thread starts from one.
                root = await self._api.call("GET /channels/{}/messages/{}", channel.id, room_id)
                messages = await self._translated(channel, channel.id, [record(root)]) + messages
        return messages

    async def _translated(self, channel: Channel, room_id: str, found: list[Json]) -> list[Message]:
        if not found:
            return []
        room = await self._directory.room(channel.workspace, room_id)
        read = [await self._translator.message(channel, room, raw, look_up=False) for raw in found]
        return [message for message in read if message]

    async def backlog(self, channel: Channel, since: float, cursor: str) -> Page:
        """The cursor holds the rooms that are left, and how far the first has been read."""
        await asyncio.sleep(BACKLOG_PAUSE)
        rooms, before = orjson.loads(cursor) if cursor else (await self._past(channel, since), "")
        if not rooms:
            return Page((), None)
        page = await self._page(rooms[0], before=before)
        wanted = [raw for raw in page if time_of(raw["id"]) > since]
        messages = await self._translated(channel, rooms[0], wanted)
        rooms, before = (rooms, page[0]["id"]) if len(wanted) == PAGE else (rooms[1:], "")
        return Page(messages, orjson.dumps([rooms, before]).decode() if rooms else None)

    async def _past(self, channel: Channel, since: float) -> list[str]:
        """The channel itself, and each of its open threads with a message after `since`."""
        room = await self._directory.room(channel.workspace, channel.id)
        if room.type not in (*THREADED, *FORUMS):
            return [room.id]
        threads, query = await self.active_threads(channel.workspace), {"limit": str(PAGE)}
        while True:
            route = "GET /channels/{}/threads/archived/public"
            listed = record(await patiently(partial(self._api.call, route, room.id, query=query)))
            threads += (archived := records(listed.get("threads")))
            oldest = record(archived[-1].get("thread_metadata")) if archived else {}
            query["before"] = first(oldest, "archive_timestamp")
            if not listed.get("has_more") or iso_time(query["before"]) <= since:
                break
        own = (
            t for t in threads if t.get("parent_id") == room.id and t.get("type") in OPEN_THREADS
        )
        ids = [first(thread, "id") for thread in own if _last_active(thread) > since]
        return ids if room.type in FORUMS else [room.id, *ids]
