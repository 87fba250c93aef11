"""The local platform: whoever is watching a thread is shown its posts as they change."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tagmate.core.chat import Channel, Event, File, Message, Person, Place, Role
from tagmate.core.platform import Inbox, Limits, Post
from tagmate.platforms.local import files
from tagmate.platforms.local.files import MAX_FILE_BYTES


@dataclass(frozen=True, slots=True)
class Shown:
    """A post as it now stands. None: it was withdrawn."""

    id: str
    post: Post | None
    private: bool = False
    token: str = ""  # Of the click that a private post answers.
    reader_id: str = ""  # Whom a private post is for.
    file: str = ""  # The name of the file that it shares.


class Keeper(Protocol):
    """This platform has no server of its own to remember people and posts."""

    async def person(self, person_id: str) -> Person: ...

    async def keep(self, place: Place, shown: Shown) -> None: ...


class Local:
    name = "local"
    limits = Limits(text=1_000_000, draft_after=0.05, edit_every=0.05, file_bytes=MAX_FILE_BYTES)

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._watchers: dict[tuple[str, str], list[Callable[[Shown], None]]] = {}
        self._keeper: Keeper | None = None

    def attach(self, receive: Callable[[Event], Awaitable[None]], keeper: Keeper) -> None:
        self.receive, self._keeper = receive, keeper

    @contextlib.contextmanager
    def watch(self, place: Place, show: Callable[[Shown], None]) -> Iterator[None]:
        key = place.channel.id, place.thread
        self._watchers.setdefault(key, []).append(show)
        try:
            yield
        finally:
            self._watchers[key].remove(show)
            if not self._watchers[key]:
                del self._watchers[key]

    async def listen(self, inbox: Inbox) -> None:
        await asyncio.Event().wait()

    async def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        nothing: tuple[Event, ...] = ()
        for event in nothing:
            yield event

    async def read_thread(self, place: Place) -> Sequence[Message]:
        return ()

    async def person(self, channel: Channel, person_id: str) -> Person:
        if self._keeper is None:
            return Person(person_id, person_id, Role.OUTSIDER)
        return await self._keeper.person(person_id)

    async def send(self, place: Place, post: Post, key: str) -> str:
        await self._show(place, Shown(key, post))
        return key

    async def edit(self, place: Place, message_id: str, post: Post, key: str) -> None:
        await self._show(place, Shown(message_id, post))

    async def delete(self, place: Place, message_id: str) -> None:
        await self._show(place, Shown(message_id, None))

    async def whisper(self, place: Place, person_id: str, post: Post, token: str = "") -> None:
        shown = Shown(secrets.token_hex(8), post, private=True, token=token, reader_id=person_id)
        await self._show(place, shown)

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        return None  # A message's id is its key, so sending it again replaces it.

    async def download(self, channel: Channel, file: File, limit: int) -> bytes:
        return await asyncio.to_thread(files.read_attached, self._data_dir, channel, file, limit)

    async def upload(self, place: Place, name: str, content: bytes, key: str) -> str:
        where = self._data_dir, place.channel, key, name
        path = await asyncio.to_thread(files.keep_shared, *where, content)
        await self._show(place, Shown(key, Post(f"Shared {name}. It is at {path}"), file=path.name))
        return key

    def thread_of(self, place: Place, message_id: str) -> str:
        return place.thread or message_id

    def link(self, place: Place, message_id: str) -> str | None:
        return None

    async def close(self) -> None:
        self._watchers.clear()

    async def _show(self, place: Place, shown: Shown) -> None:
        for show in self._watchers.get((place.channel.id, place.thread), ()):
            show(shown)
        if self._keeper:
            await self._keeper.keep(place, shown)
