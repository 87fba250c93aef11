"""Reading back from Slack: what was missed, a whole thread, and our own posts."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from typing import Any, TypeVar

import structlog

from tagmate.core.chat import Channel, Deletion, Event, Listing, Message, Place
from tagmate.core.errors import PlatformError, Unclear
from tagmate.platforms.http import patiently, server_time
from tagmate.platforms.shapes import Json, record, records, seconds, string
from tagmate.platforms.slack.api import Api, Refused, next_cursor
from tagmate.platforms.slack.directory import Directory, channel_from
from tagmate.platforms.slack.events import Translator
from tagmate.platforms.slack.parts import edited_at

log = structlog.get_logger()
T = TypeVar("T")

CHANNEL_TYPES = ("public_channel", "private_channel", "mpim", "im")
AT_ONCE = 8
THREADS_AT_ONCE = 2  # Delivery needs the same quota, to look for what it sent before a crash.
PAGE = 200
LOOK_BACK = 100  # Older top-level messages that are checked for new replies, edits and deletions.
REREAD = 20  # Tracked threads that are checked for edits and deletions even with no new reply.
MOST_THREAD = 5000
# Slack hides old messages on some plans, so their absence is no sign of deletion.
LISTING_SECONDS = 30 * 86400
_UNREADABLE = ("channel_not_found", "not_in_channel", "missing_scope", "access_denied")


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    for pause in (0.2, 0.4):
        try:
            return await patiently(call)
        except Unclear:
            await asyncio.sleep(pause)
    return await patiently(call)


@dataclass
class _Range:
    """All the messages that existed between two times."""

    start: float = 0
    end: float = 0
    messages: dict[str, Json] = field(default_factory=dict)

    def listing(self, place: Place) -> Listing:
        ids = frozenset(ts for ts, m in self.messages.items() if m.get("subtype") != "tombstone")
        return Listing(place, self.start, self.end, ids)


@dataclass(order=True)
class _Thread:
    """One that is yet to be read. Those likeliest to hold a request come first."""

    rank: int  # People wrote there lately; nothing is known; it can hold only edits and deletions.
    age: float
    place: Place = field(compare=False)
    held: dict[str, Json] = field(compare=False)


class History:
    def __init__(self, api: Api, directory: Directory, translator: Translator) -> None:
        self._api, self._directory, self._translator = api, directory, translator

    async def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        tracked: dict[str, list[str]] = {}
        for place in threads:
            tracked.setdefault(place.channel.id, []).extend(filter(None, [place.thread]))
        reread = {(place.channel.id, place.thread) for place in threads[:REREAD]}
        channels = await self._channels()
        waiting = [channels[c] for c in dict.fromkeys([*tracked, *channels]) if c in channels][::-1]
        owed: list[_Thread] = []
        # Slack limits the two methods apart, so no thread holds up another channel's mentions.
        tops: set[asyncio.Task[list[Event]]] = set()
        replies: set[asyncio.Task[list[Event]]] = set()
        failures: list[PlatformError] = []
        try:
            while waiting or owed or tops or replies:
                while waiting and len(tops) < AT_ONCE:
                    channel = waiting.pop()
                    job = self._missed(channel, since, tracked.get(channel.id, []), reread, owed)
                    tops.add(asyncio.create_task(job))
                while owed and len(replies) < THREADS_AT_ONCE:
                    replies.add(asyncio.create_task(self._missed_in(heappop(owed), since)))
                done, _ = await asyncio.wait(tops | replies, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    (tops if task in tops else replies).remove(task)
                    try:
                        events = task.result()
                    except PlatformError as error:
                        failures.append(error)
                        continue
                    for event in events:
                        yield event
        finally:
            for task in tops | replies:
                task.cancel()
            await asyncio.gather(*tops, *replies, return_exceptions=True)
        if failures:
            raise failures[0]

    async def _channels(self, types: Sequence[str] = CHANNEL_TYPES) -> dict[str, Channel]:
        me = await _patiently(self._api.identity)
        args = {"types": ",".join(types), "exclude_archived": "true", "limit": 999}
        found, cursor = {}, None
        while True:
            call = partial(self._api.call, "users.conversations", cursor=cursor, **args)
            try:
                page = await _patiently(call)
            except Refused as error:
                if error.code != "missing_scope":
                    raise
                if len(types) == 1:
                    log.warning("slack.channels_unreadable", reason=str(error))
                    return {}
                # An operator may have taken away the scopes for one kind of channel.
                return {k: v for t in types for k, v in (await self._channels([t])).items()}
            for info in records(page.get("channels")):
                if string(info.get("id")).isalnum():
                    channel = found[info["id"]] = channel_from(info, me, joined=True)
                    self._directory.channels.put(channel.id, channel)
            if not (cursor := next_cursor(page)):
                return found

    async def _missed(
        self,
        channel: Channel,
        since: float,
        tracked: list[str],
        reread: set[tuple[str, str]],
        owed: list[_Thread],
    ) -> list[Event]:
        """What the channel's history shows. Threads that need a read of their own go to `owed`."""
        top = await self._read("conversations.history", since, channel=channel.id)
        if top is None:
            return []
        me = await self._api.identity()
        found, listings = dict(top.messages), [top.listing(Place(channel))]
        # History leaves replies out, but a root says when its last one came, and who wrote them.
        active = [ts for ts, m in top.messages.items() if seconds(m.get("latest_reply")) > since]
        for ts in dict.fromkeys([*tracked, *active]):
            root, place = top.messages.get(ts, {}), Place(channel, ts)
            count, last = root.get("reply_count"), string(root.get("latest_reply"))
            ours = root.get("reply_users") in ([me.user], [me.bot])
            if root and (not count or (ours and count == 1)):  # The root says all that there is.
                whole = {ts: root, last: {}} if count else {ts: root}
                listings.append(_Range(seconds(ts), top.end, whole).listing(place))
            elif ts in active and not ours:
                # A request is heard with its replies, since they may take it back.
                inside = [k for k, m in found.items() if ts in (k, m.get("thread_ts"))]
                heappush(owed, _Thread(0, -seconds(last), place, {k: found.pop(k) for k in inside}))
            elif not root or ts in active or (channel.id, ts) in reread:
                heappush(owed, _Thread(2 if root else 1, -seconds(ts), place, {}))
        return [*await self._events(channel, found, since), *listings]

    async def _missed_in(self, thread: _Thread, since: float) -> list[Event]:
        channel, ts = thread.place.channel, thread.place.thread
        read = await self._read("conversations.replies", 0, channel=channel.id, ts=ts)
        events = await self._events(channel, thread.held | (read.messages if read else {}), since)
        return [*events, read.listing(thread.place)] if read else events

    async def _events(self, channel: Channel, found: dict[str, Json], since: float) -> list[Event]:
        me = await self._api.identity()
        events: list[Event] = []
        for ts in sorted(found, key=seconds):
            raw = found[ts]
            if raw.get("subtype") == "tombstone":
                events.append(Deletion(channel, ts))
            elif max(seconds(ts), edited_at(raw)) > since and not me.wrote(raw):
                message = await _patiently(partial(self._translator.message, channel, raw))
                events += [message] if message else []
        return events

    async def _read(self, method: str, since: float, **args: str) -> _Range | None:
        """Page until well before `since`, or to the end. None if Slack will never show it."""
        read, cursor, older = _Range(), None, 0
        while True:
            try:
                page, asked = await _patiently(partial(self._page, method, cursor=cursor, **args))
            except Refused as error:
                if error.code in _UNREADABLE:
                    log.warning("slack.channel_unreadable", channel=args["channel"], why=str(error))
                elif error.code != "thread_not_found":
                    raise
                return None
            messages = {string(m.get("ts")): m for m in records(page.get("messages"))}
            times = list(map(seconds, messages))
            read.messages |= messages
            read.end = read.end or max([asked, *times])
            older += sum(at <= since for at in times)
            if not (cursor := next_cursor(page)) or older >= LOOK_BACK:
                break
        read.start = min(map(seconds, read.messages), default=read.end)
        if not (cursor or page.get("has_more") or page.get("is_limited")):
            read.start = min(read.start, read.end - LISTING_SECONDS)
        return read

    async def _page(self, method: str, **args: Any) -> tuple[Json, float]:
        """A page, and a time before it was asked for, by Slack's clock since ours may be fast."""
        began = time.monotonic()
        response = await self._api.request(method, limit=PAGE, **args)
        answered = server_time(response.headers.get("Date", ""))
        return record(response.data), answered - (time.monotonic() - began) - 1

    async def messages(self, place: Place, **args: str) -> AsyncIterator[Json]:
        """A thread from its start, or a chat from its end."""
        method = "conversations.replies" if place.thread else "conversations.history"
        where = {"channel": place.channel.id, "ts": place.thread or None}
        try:
            async for message in self._api.items(method, "messages", **where, **args):
                yield message
        except Refused as error:
            if error.code != "thread_not_found":
                raise

    async def read_thread(self, place: Place) -> list[Message]:
        found: dict[str, Json] = {}  # Each page of a thread repeats its root.
        async for raw in self.messages(place):
            found[string(raw.get("ts"))] = raw
            if not place.thread and len(found) == PAGE:
                break
        order = sorted(found, key=seconds)
        del order[1:-MOST_THREAD]
        messages = [await self._translator.message(place.channel, found[ts]) for ts in order]
        return [message for message in messages if message]
