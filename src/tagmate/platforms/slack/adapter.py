"""Slack as a Tagmate platform."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence

from tagmate.core.chat import Channel, Event, File, Message, Person, Place
from tagmate.core.errors import MessageGone, StreamEnded
from tagmate.core.http import Route
from tagmate.core.platform import Inbox, Limits, Page, Post, Step
from tagmate.platforms.shapes import array, first, records, seconds
from tagmate.platforms.slack import blocks, files
from tagmate.platforms.slack.api import Api, Refused
from tagmate.platforms.slack.backlog import Backlog
from tagmate.platforms.slack.directory import Directory
from tagmate.platforms.slack.dispatch import Dispatcher
from tagmate.platforms.slack.endpoint import Endpoint
from tagmate.platforms.slack.events import Translator
from tagmate.platforms.slack.history import History
from tagmate.platforms.slack.listener import Listener
from tagmate.platforms.slack.manifest import PATH
from tagmate.platforms.slack.parts import conversation
from tagmate.platforms.slack.sessions import Sessions
from tagmate.platforms.urls import parse_url

# How far our clock may be ahead of Slack's: generous for a key, tight for a message without one.
KEY_SKEW = 300
STREAM_SKEW = 2


class Slack:
    name = "slack"

    def __init__(
        self, bot_token: str, app_token: str, api_url: str, signing_secret: str = ""
    ) -> None:
        """Without an app token, events come over HTTP."""
        self.limits = Limits(
            text=11_500,
            file_bytes=1_000_000_000,
            overlapping=True,
            per_minute={
                "send": 60,
                "edit": 50,
                "react": 50,
                "stream_start": 20,
                "stream_append": 100,
            },
        )
        self._api = Api(bot_token, app_token, api_url)
        self._directory = Directory(self._api)
        self.caches = {"people": self._directory.people, **self._directory.guests.caches}
        self._translator = Translator(self._api, self._directory)
        self._history = History(self._api, self._directory, self._translator)
        self._sessions = Sessions(self._api)
        self._backlog = Backlog(bot_token, api_url)
        self._dispatcher = Dispatcher(self._api, self._translator, self._sessions.stopped)
        self._endpoint = Endpoint(signing_secret, self._dispatcher)
        over_http = signing_secret and not app_token
        self.routes = [Route("POST", PATH, self._endpoint.handle, 2**22)] if over_http else []

    def reachable(self) -> None:
        self._endpoint.hosting.reachable()

    async def listen(self, inbox: Inbox) -> None:
        if self.routes:
            await self._endpoint.listen(inbox)
        else:
            await Listener(self._api, self._dispatcher, inbox).run()

    def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        return self._history.catch_up(since, threads)

    async def read_thread(self, place: Place) -> Sequence[Message]:
        return await self._history.read_thread(place)

    async def backlog(self, channel: Channel, since: float, cursor: str) -> Page:
        return await self._backlog.page(channel, since, cursor)

    async def person(self, channel: Channel, person_id: str) -> Person:
        return await self._directory.people.get(person_id)

    async def has_member(self, channel: Channel, person_id: str) -> bool:
        async for page in self._api.pages("conversations.members", channel=channel.id, limit=999):
            if person_id in array(page.get("members")):
                return True
        return False

    async def has_guests(self, channel: Channel) -> bool:
        return await self._directory.guests.are_in(channel.id)

    async def send(self, place: Place, post: Post, key: str) -> str:
        await self._api.identity()
        ts = await self._api.get(
            "ts",
            "chat.postMessage",
            channel=place.channel.id,
            thread_ts=place.thread or None,
            metadata=blocks.metadata(key),
            **blocks.content(post),
        )
        await self._sessions.show(place, post.state)
        return ts

    async def edit(self, place: Place, message_id: str, post: Post, key: str) -> None:
        await self._api.identity()
        where = {"channel": place.channel.id, "ts": message_id}
        args = where | blocks.content(post) | {"metadata": blocks.metadata(key)}
        try:
            await self._api.call("chat.update", **args)
        except Refused as error:
            if error.code != "streaming_state_conflict":
                raise
            with contextlib.suppress(StreamEnded):
                await self._sessions.stop(place, message_id, Post(state=post.state), key)
            await self._api.call("chat.update", **args)
        self._sessions.ended(place, message_id)
        await self._sessions.show(place, post.state)

    async def delete(self, place: Place, message_id: str) -> None:
        await self._api.identity()
        with contextlib.suppress(MessageGone):
            await self._api.call("chat.delete", channel=place.channel.id, ts=message_id)
        self._sessions.ended(place, message_id)
        await self._sessions.show(place, "done")

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        me = await self._api.identity()
        oldest, unmarked = f"{max(0, since - KEY_SKEW):.6f}", None
        async for raw in self._history.messages(place, oldest=oldest, include_all_metadata="true"):
            if not me.wrote(raw):
                continue
            ts, shared = first(raw, "ts"), records(raw.get("files"))
            if blocks.key_of(raw) == key:
                return ts
            if shared and blocks.is_upload(raw, key):
                return first(shared[0], "id") or ts
            # A stream gets its key only when it stops.
            if (
                not (shared or blocks.key_of(raw))
                and ts not in (place.thread, self._sessions.open_stream(place))
                and seconds(ts) >= since - STREAM_SKEW
            ):
                unmarked = ts
        return unmarked if place.thread else None

    async def download(self, channel: Channel, file: File, limit: int) -> bytes:
        return await files.download(self._api, file, limit)

    def thread_of(self, place: Place, message_id: str) -> str:
        me = self._api.known
        return conversation(place.channel, message_id, place.thread, bool(me and me.agents))

    def link(self, place: Place, message_id: str) -> str | None:
        if not seconds(message_id):
            return None
        site = self._api.known.url if self._api.known else "https://slack.com/"
        url = f"{site}archives/{place.channel.id}/p{message_id.replace('.', '')}"
        if place.thread in ("", message_id):
            return url
        return f"{url}?thread_ts={place.thread}&cid={place.channel.id}"

    async def close(self) -> None:
        self._directory.people.cancel()
        self._directory.channels.cancel()
        self._directory.guests.cancel()
        await self._backlog.close()
        await self._api.close()

    async def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        try:
            await self._api.call(
                "reactions.add", channel=channel.id, timestamp=message_id, name=emoji
            )
        except Refused as error:
            if error.code != "already_reacted":
                raise

    def can_stream(self, place: Place) -> bool:
        return self._sessions.can_stream(place)

    async def start_stream(
        self, place: Place, reader_id: str, text: str, steps: Sequence[Step]
    ) -> str:
        return await self._sessions.start(place, reader_id, text, steps)

    async def append_stream(
        self, place: Place, message_id: str, text: str, steps: Sequence[Step]
    ) -> None:
        await self._sessions.append(place, message_id, text, steps)

    async def stop_stream(self, place: Place, message_id: str, rest: Post, key: str) -> None:
        await self._sessions.stop(place, message_id, rest, key)

    async def whisper(self, place: Place, person_id: str, post: Post, token: str = "") -> None:
        args = blocks.content(post) | ({"thread_ts": place.thread} if place.thread else {})
        if token and self._api.is_slack(url := parse_url(token), "hooks"):
            # Left to its default, Slack would put this in place of the message that all can see.
            body = args | {"response_type": "ephemeral", "replace_original": False}
            reply, _ = await self._api.exchange("a private reply", "POST", url, json=body)
            self._api.check("a private reply", reply.status, reply.headers)
            if reply.status == 200:  # Otherwise the address is used up or too old.
                return
        await self._api.call("chat.postEphemeral", channel=place.channel.id, user=person_id, **args)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> str:
        return await files.upload(self._api, place, name, content, key)

    async def create_canvas(self, channel: Channel, title: str, markdown: str) -> str:
        me = await self._api.identity()
        # In a canvas, image syntax fetches a URL or mentions someone, so it becomes a link.
        content = {"type": "markdown", "markdown": re.sub(r"(?<!!)!+\[", "[", markdown)}
        canvas = await self._api.get(
            "canvas_id",
            "canvases.create",
            title=title,
            channel_id=channel.id,
            document_content=content,
        )
        return f"{me.url}docs/{me.team}/{canvas}"
