"""Sending, changing and finding the teammate's messages, and opening the threads that they need."""

import contextlib
from typing import Any

from tagmate.core.chat import Place
from tagmate.core.errors import MessageGone, RateLimited, Unclear
from tagmate.platforms.discord import reading, rendering
from tagmate.platforms.discord.api import ARCHIVED, THREAD_EXISTS, UNKNOWN_CHANNEL, Api, Refused
from tagmate.platforms.discord.directory import Directory
from tagmate.platforms.discord.events import author_of
from tagmate.platforms.discord.history import History
from tagmate.platforms.discord.servers import FORUMS, THREADED, May, Room
from tagmate.platforms.marks import mark
from tagmate.platforms.recent import Recent
from tagmate.platforms.shapes import Json, first, record

THREAD_PATIENCE = 10  # Rather than wait longer for a thread, an answer goes in the channel.

_SEND = "POST /channels/{}/messages"
_MESSAGE = "/channels/{}/messages/{}"
_TO_OPEN = May.CREATE_PUBLIC_THREADS, May.SEND_MESSAGES_IN_THREADS


class Poster:
    def __init__(self, api: Api, directory: Directory, history: History) -> None:
        self._api, self._directory, self._history = api, directory, history
        self._threadless: Recent[str, bool] = Recent()  # So an answer's parts stay together.

    async def send(
        self, place: Place, body: Json, key: str, attach: tuple[str, bytes] | None = None
    ) -> str:
        room = await self._room(place)
        if room.type in FORUMS and not place.thread:
            return await self._start_post(room, body, attach)
        target, new = room.id, body
        if place.thread and (room.type in FORUMS or await self._has_thread(place, room)):
            target = place.thread
        elif place.thread not in ("", room.id) and self._may(place, room, May.READ_MESSAGE_HISTORY):
            reference = {"message_id": place.thread, "fail_if_not_exists": False}
            new = body | {"message_reference": reference}
        once = {"nonce": rendering.nonce(key), "enforce_nonce": True}
        try:
            sent = await self._api.call(_SEND, target, body=new | once, attach=attach)
        except MessageGone:  # The nonce still stands for a draft that someone has deleted.
            sent = await self._api.call(_SEND, target, body=new, attach=attach)
        message_id = self._note(sent, first(record(sent), "channel_id") or target)
        if not attach and first(sent, "content") != body["content"]:  # It is an earlier draft.
            await self.change("PATCH", place, message_id, body)
        return message_id

    async def change(
        self, method: str, place: Place, message_id: str, body: Json | None = None
    ) -> None:
        home = self._directory.homes.get(message_id)
        for room_id in [home] if home else await self._rooms(place) or [message_id]:
            try:
                await self._awake(f"{method} {_MESSAGE}", room_id, message_id, body)
            except MessageGone:
                continue
            except Refused as error:
                if error.code != UNKNOWN_CHANNEL:
                    raise
            else:
                self._directory.homes[message_id] = room_id
                return
        raise MessageGone("That Discord message is gone.")

    async def find(self, place: Place, key: str, since: float) -> str | None:
        me, ending = (await self._api.identity()).id, mark(key)
        for room_id in await self._rooms(place) or await self._own_posts(place, me, since):
            async for raw in self._history.after(room_id, since):
                if author_of(raw) == me and first(raw, "content").endswith(ending):
                    return self._note(raw, room_id)
        return None

    async def _room(self, place: Place) -> Room:
        return await self._directory.room(place.channel.workspace, place.channel.id)

    async def _rooms(self, place: Place) -> list[str]:
        """Where a message sent to `place` may be. A forum's own post is a room by itself."""
        room = await self._room(place)
        rooms = place.thread, "" if room.type in FORUMS else room.id
        return list(filter(None, dict.fromkeys(rooms)))

    async def _own_posts(self, place: Place, me: str, since: float) -> list[str]:
        threads = await self._history.active_threads(place.channel.workspace)
        mine = (
            t for t in threads if (t.get("owner_id"), t.get("parent_id")) == (me, place.channel.id)
        )
        return [first(t, "id") for t in mine if reading.time_of(t.get("id")) >= since]

    def _may(self, place: Place, room: Room, *wanted: May) -> bool:
        server = self._directory.servers.get(place.channel.workspace)
        return not server or server.lets_me(room, *wanted)

    async def _has_thread(self, place: Place, room: Room) -> bool:
        """Whether the place's thread exists, once it has been opened if that is possible."""
        directory, server_id, root = self._directory, place.channel.workspace, place.thread
        if room.type not in THREADED:
            return False
        if directory.knows(server_id, root):
            return self._may(place, room, May.SEND_MESSAGES_IN_THREADS)
        if root in self._threadless:
            return False
        if root not in directory.titles:  # It may be archived.
            with contextlib.suppress(Refused):
                return bool(await directory.room(server_id, root))
        if self._may(place, room, *_TO_OPEN) and await self._open(server_id, room, root):
            return True
        self._threadless[root] = True
        return False

    async def _open(self, server_id: str, room: Room, root: str) -> bool:
        try:
            name = self._directory.titles.get(root) or reading.title_of(
                first(record(await self._api.call(f"GET {_MESSAGE}", room.id, root)), "content")
            )
            route = f"POST {_MESSAGE}/threads"
            thread = await self._api.call(route, room.id, root, body={"name": name})
        except RateLimited as error:
            if error.retry_after <= THREAD_PATIENCE:
                raise
            return False
        except MessageGone:
            return False
        except Refused as error:
            return error.code == THREAD_EXISTS
        self._directory.titles.pop(root, None)
        (await self._directory.server(server_id)).add(record(thread))
        return True

    async def _start_post(self, forum: Room, body: Json, attach: tuple[str, bytes] | None) -> str:
        post = {"name": reading.title_of(body["content"]), "message": body}
        thread = await self._api.call(
            "POST /channels/{}/threads", forum.id, body=post, attach=attach
        )
        return self._note(thread, first(record(thread), "id"))

    async def _awake(self, route: str, room_id: str, message_id: str, body: Json | None) -> None:
        """A new message wakes an archived thread, but a change to an old one does not."""
        try:
            await self._api.call(route, room_id, message_id, body=body)
        except Refused as error:
            if error.code != ARCHIVED:
                raise
            await self._api.call("PATCH /channels/{}", room_id, body={"archived": False})
            await self._api.call(route, room_id, message_id, body=body)

    def _note(self, sent: Any, room_id: str) -> str:
        if not (message_id := first(record(sent), "id")):
            raise Unclear("Discord's answer to a new message could not be read.")
        self._directory.homes[message_id] = room_id
        return message_id
