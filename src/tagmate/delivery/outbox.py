"""The one way out. Each key has one writer, so a draft and its answer never race."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from tagmate.core.chat import Channel, Place
from tagmate.core.errors import PlatformError, TagmateError
from tagmate.core.observing import NOBODY
from tagmate.core.platform import Platform, Post, Reactions, Uploads, Whispers
from tagmate.core.secrets import Redactor, cleaned
from tagmate.core.tasks import Tasks
from tagmate.delivery import asides, history, parcels
from tagmate.delivery.defuse import defuse, settled
from tagmate.delivery.draft import Draft
from tagmate.delivery.pace import Pace
from tagmate.delivery.parcels import Address, Parcel, Upload
from tagmate.delivery.progress import Progress
from tagmate.delivery.sender import Sender, parts_of
from tagmate.delivery.tables import without_tables
from tagmate.store.database import Database, StoreError, Tx

log = structlog.get_logger()

# A refusal often ends when someone invites the teammate again or grants it a permission.
RETRY_SOONEST, RETRY_LATEST = 15, 600


@dataclass(frozen=True, slots=True)
class Glimpse:
    """A run's progress, fit to be shown."""

    post: Post
    take: int
    reader_id: str


@dataclass(slots=True)
class _Desk:
    """A writer's work."""

    address: Address
    progress: Callable[[], Glimpse | None] | None = None
    parcel: Parcel | None = None
    news: asyncio.Event = field(default_factory=asyncio.Event)
    sender: Sender | None = None
    draft: Draft | None = None


class Outbox:
    def __init__(
        self,
        db: Database,
        platforms: Mapping[str, Platform],
        redact: Redactor,
        data_dir: Path,
    ) -> None:
        self._db, self._platforms, self._data_dir = db, platforms, data_dir
        self._redact, self._clean = redact, partial(cleaned, redact)
        self._paces = {name: Pace(platform) for name, platform in platforms.items()}
        self._reacting = {n: p for n, p in platforms.items() if isinstance(p, Reactions)}
        self._desks: dict[str, _Desk] = {}
        self._in_order: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()
        self._tasks = Tasks()
        self._retries: dict[int, asyncio.TimerHandle] = {}  # By channel.
        self._draining = False
        # Waits while another process might be sending in this one's place.
        self.ready: Callable[[], Awaitable[None]] | None = None
        self.observer = NOBODY
        # Told of each message, in the transaction that stores it.
        self.on_sent: list[history.Sent] = []

    def put(
        self,
        tx: Tx,
        address: Address,
        content: Post | Upload | None,
        people: Mapping[str, str] | None = None,
    ) -> None:
        """Promise a message, or change or withdraw it. Only `people` can be notified by it."""
        if isinstance(content, Post):
            content = self.safe(address.place, content, people)
        self._promised(tx, parcels.put(tx, address, content))

    @contextlib.contextmanager
    def live(self, address: Address, progress: Progress) -> Iterator[None]:
        """Show `progress` as it changes, until something is put under the same key."""
        desk = self._desk(address)
        desk.progress = partial(self.glimpse, address, progress)
        try:
            yield
        finally:
            desk.progress = None
            desk.news.set()

    def show_for(self, seconds: float, address: Address, glimpse: Glimpse) -> None:
        """The same, for a run in another process."""

        def shown() -> Glimpse:
            return glimpse

        def end() -> None:
            if desk.progress is shown:
                desk.progress = None

        if address.place.channel.platform in self._platforms:
            desk = self._desk(address)
            desk.progress = shown
            asyncio.get_running_loop().call_later(seconds, end)

    def glimpse(self, address: Address, progress: Progress) -> Glimpse | None:
        text, steps = progress.text.lstrip(), progress.steps
        if progress.growing:
            text = settled(self._redact.withhold(text))
        if not (text or steps or progress.expected):
            return None
        post = Post(text, steps, buttons=(progress.stop,), state="working")
        post = self.safe(address.place, post, progress.people)
        return Glimpse(post, progress.take, progress.reader_id)

    def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        platform = self._reacting.get(channel.platform)
        if platform and (pace := self._paces[channel.platform]).spare("react"):
            self._tasks.start(asides.react(platform, pace, channel, message_id, emoji), "react")

    def whisper(
        self, place: Place, person_id: str, post: Post, token: str = "", *, asked: bool = False
    ) -> None:
        """Show something to one person. Platforms don't promise that it arrives, so nor do we.

        What they `asked` for by a click is shown openly on a platform with no private notes.
        """
        if self.can_whisper(place.channel):
            self.start_note(place, self.safe(place, post), person_id, token)
        elif asked:
            self.note(place, post)

    def can_whisper(self, channel: Channel) -> bool:
        return channel.kind == "dm" or isinstance(self._platforms[channel.platform], Whispers)

    def note(self, place: Place, post: Post) -> None:
        """Say something that leaves no trace in the store, and so is not sent again if lost."""
        self.start_note(place, self.safe(place, post), None, "")

    def start_note(self, place: Place, post: Post, only_for: str | None, token: str) -> None:
        """`post` is safe already."""
        platform = self._platforms[place.channel.platform]
        self._tasks.start(asides.note(platform, place, post, only_for, token), "note")

    def safe(self, place: Place, post: Post, people: Mapping[str, str] | None = None) -> Post:
        platform = self._platforms.get(place.channel.platform)
        if platform and not platform.limits.tables:  # First, since dropping markup joins words.
            post = replace(post, text=without_tables(post.text))
        steps = tuple(replace(s, title=defuse(self._clean(s.title), {})) for s in post.steps)
        text, footer = defuse(self._clean(post.text), people or {}), self._clean(post.footer)
        return replace(post, text=text, steps=steps, footer=defuse(footer, {}))

    async def resume(self) -> None:
        await self._db.write(lambda tx: self._take_up(tx, parcels.undelivered(tx)))

    def _take_up(self, tx: Tx, found: list[Parcel]) -> None:
        for parcel in found:
            if parcel.address.place.channel.platform in self._platforms:
                parcels.note_taken_up(tx, parcel)
                tx.then(self.hand_over, parcel)

    async def drain(self, seconds: float) -> None:
        self._draining = True
        for timer in self._retries.values():
            timer.cancel()
        await self._tasks.drain(seconds)

    def _promised(self, tx: Tx, parcel: Parcel) -> None:
        tx.then(self.hand_over, parcel)

    def hand_over(self, parcel: Parcel) -> None:
        if parcel.address.place.channel.platform in self._platforms:
            desk = self._desk(parcel.address)
            desk.parcel, desk.progress = parcel, None
            desk.news.set()

    def _desk(self, address: Address) -> _Desk:
        if address.key not in self._desks:
            desk = self._desks[address.key] = _Desk(address)
            self._tasks.start(self._write(desk), "writer")
        return self._desks[address.key]

    async def _write(self, desk: _Desk) -> None:
        wait = self._platforms[desk.address.place.channel.platform].limits.draft_after
        try:
            while desk.parcel or desk.progress:
                desk.news.clear()
                if parcel := desk.parcel:
                    desk.parcel = None
                    await self._deliver_or_wait(desk, parcel)
                    continue
                timer = asyncio.get_running_loop().call_later(wait, desk.news.set)
                await desk.news.wait()
                timer.cancel()
                if desk.progress and not desk.parcel:
                    if glimpse := desk.progress():
                        with contextlib.suppress(StoreError):  # A draft can be done without.
                            await self._show(desk, glimpse)
                    wait = desk.draft.interval if desk.draft else min(wait, 1)
        finally:
            del self._desks[desk.address.key]

    def _sender(self, address: Address, standing: parcels.Standing) -> Sender:
        name = address.place.channel.platform
        platform, pace = self._platforms[name], self._paces[name]
        return Sender(self._db, platform, pace, address, standing, self.ready)

    async def _show(self, desk: _Desk, glimpse: Glimpse) -> None:
        if not desk.sender:
            standing = await self._db.write(parcels.claim, desk.address)
            desk.sender = self._sender(desk.address, standing)
        desk.draft = desk.draft or Draft(desk.sender, glimpse.reader_id)
        if not desk.parcel:
            await desk.draft.show(glimpse.post, glimpse.take)

    async def _deliver_or_wait(self, desk: _Desk, parcel: Parcel) -> None:
        """While the disk is full, only the sender knows what was sent. So it stays to finish."""
        pause, address = 0.5, parcel.address
        about = {"key": address.key, "run_id": address.run_id, "channel": address.place.channel}
        while True:
            try:
                with self.observer.during("delivery", **about) as facts:
                    facts["outcome"] = "ok" if await self._deliver(desk, parcel) else "refused"
                return
            except StoreError as error:
                log.warning("a delivery is not recorded yet", cause=str(error))
            await asyncio.sleep(pause)
            pause = min(pause * 2, 30)

    async def _deliver(self, desk: _Desk, parcel: Parcel) -> bool:
        """False if the platform refused it."""
        address, content = parcel.address, parcel.content
        sender = desk.sender = desk.sender or self._sender(address, parcel.standing)
        draft, desk.draft = desk.draft, None
        try:
            lock = asyncio.Lock()
            async with self._in_order.setdefault((address.channel_id, address.place.thread), lock):
                if isinstance(content, Upload):
                    content = await self._upload(sender, content)
                    if content is None:
                        await self._db.write(history.record, parcel, sender, (), ())
                        return True
                posts = await parts_of(content, sender.platform.limits) if content else []
                streamed = draft is not None and await draft.finish(posts[0] if posts else Post())
                for part, post in list(enumerate(posts))[streamed:]:
                    await sender.put(part, post, last=part == len(posts) - 1)
                await sender.keep_only(len(posts))
        except StoreError:
            raise
        except Exception as error:  # An adapter's fault too, or the row would be left to nobody.
            trace = None if isinstance(error, TagmateError) else error
            cause = self._clean(str(error) or type(error).__name__)
            log.error(
                "a message could not be delivered", key=address.key, cause=cause, exc_info=trace
            )
            await self._db.write(parcels.note_refused, parcel, cause)
            self._retry_later(address.channel_id, (time.time() - parcel.standing.since) / 2)
            return False
        await self._db.write(history.record, parcel, sender, posts, self.on_sent)
        return True

    def _retry_later(self, channel_id: int, seconds: float) -> None:
        """A channel's refused messages are tried together, so that they keep their order."""
        if not (self._draining or channel_id in self._retries):
            self._retries[channel_id] = asyncio.get_running_loop().call_later(
                min(max(seconds, RETRY_SOONEST), RETRY_LATEST),
                lambda: self._tasks.start(self._retry(channel_id), "retry"),
            )

    async def _retry(self, channel_id: int) -> None:
        """The rows are read again, since they may have been changed or erased meanwhile."""
        del self._retries[channel_id]
        try:
            await self._db.write(lambda tx: self._take_up(tx, parcels.refused(tx, channel_id)))
        except StoreError:
            self._retry_later(channel_id, 0)

    async def _upload(self, sender: Sender, upload: Upload) -> Post | None:
        """Share a file, or else return a post that says where its copy is."""
        platform, place = sender.platform, sender.address.place
        path = self._data_dir / upload.path

        async def share() -> None:
            await sender.look()
            if not isinstance(platform, Uploads):
                raise PlatformError("This chat takes no files.")
            if path.stat().st_size > platform.limits.file_bytes:
                raise PlatformError(f"It is over {platform.limits.file_bytes // 2**20} MB.")
            if not sender.sent:
                content = await asyncio.to_thread(path.read_bytes)
                await sender.add(lambda key: platform.upload(place, upload.name, content, key))

        try:
            await sender.insist(share, patience=30)
        except (PlatformError, OSError) as error:
            why = f"{error.strerror}." if isinstance(error, OSError) else error
            copy = f"A copy is in Tagmate's data folder, at `{upload.path}`."
            return self.safe(place, Post(f"I couldn't upload `{upload.name}`. {why} {copy}"))
        return None
