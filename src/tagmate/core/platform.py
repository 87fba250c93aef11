"""What a chat platform must offer, and what it may."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from tagmate.core.chat import Channel, Event, File, Message, Person, Place
from tagmate.core.checks import Check
from tagmate.core.http import Route

Call = Literal["send", "edit", "react", "stream_start", "stream_append"]


@dataclass(frozen=True, slots=True)
class Limits:
    text: int  # Characters of Markdown in one post, as `measure` counts them.
    draft_after: float = 1.5  # A reply that is ready sooner is a single post.
    edit_every: float = 3
    append_every: float = 0.7
    stream_seconds: float = 240
    file_bytes: int = 0  # The largest upload.
    per_minute: Mapping[Call, int] = field(default_factory=dict)  # "send" is per channel.
    # Without threads, a chain of replies is a conversation, and only a reply to us follows up.
    threads: bool = True
    tables: bool = True  # If it shows none, delivery turns them into code blocks or lists.
    measure: Callable[[str], int] = len  # Never less than `len`.
    per_group_minute: int = 0  # Posts and edits together, if each group has such a budget.
    overlapping: bool = False  # `listen` hands over an event while earlier ones are being stored.


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    action: str
    value: str
    style: Literal["plain", "primary", "danger"] = "plain"


@dataclass(frozen=True, slots=True)
class Step:
    """A line of live progress. The title is plain text."""

    id: str
    title: str
    status: Literal["running", "done", "failed"] = "running"


@dataclass(frozen=True, slots=True)
class Post:
    """One message's content. Delivery has already redacted, defused and split it."""

    text: str = ""  # Markdown. Any mention left in it is meant to notify.
    steps: tuple[Step, ...] = ()
    footer: str = ""  # Plain text.
    buttons: tuple[Button, ...] = ()
    # "waiting": the run needs a person. "failed" and "stopped" are final, as "done" is.
    state: Literal["working", "waiting", "done", "failed", "stopped"] = "done"
    plain: bool = False  # The last resort after BadMarkup: send the text uninterpreted.
    speaker: str = ""  # Whose words it passes on. It is then stored as a bot's, not as our own.


@dataclass(frozen=True, slots=True)
class Page:
    """Part of a channel's history."""

    messages: Sequence[Message]
    cursor: str | None  # Where to go on, even days later and after a restart. None at the end.


class Inbox(Protocol):
    async def receive(self, event: Event) -> None:
        """Store the event. Acknowledge it to the platform only once this has returned."""

    def connected(self) -> None:
        """Events are flowing (again). This starts a catch-up."""

    def disconnected(self) -> None:
        """Events may be missed from now on."""

    def missed(self) -> None:
        """An event could not be handed over. This starts a catch-up."""

    async def welcomes(self, channel: Channel) -> bool:
        """False of a stranger's chat, where nothing is kept and so nothing is worth a request."""


class Platform(Protocol):
    """Calls raise `PlatformError` or one of its kinds. Only `catch_up` retries by itself."""

    @property
    def name(self) -> str: ...

    @property
    def limits(self) -> Limits: ...

    async def listen(self, inbox: Inbox) -> None:
        """Report events until cancelled, reconnecting as needed. ConfigError: it never can."""

    def catch_up(self, since: float, threads: Sequence[Place]) -> AsyncIterator[Event]:
        """What happened after `since` in all its channels, oldest first within a conversation.

        `threads` are the recently active ones, newest first, however old their first message.
        The known direct chats follow them, since not every platform can list those.
        """

    async def read_thread(self, place: Place) -> Sequence[Message]:
        """A thread's messages, oldest first, the teammate's own included."""

    async def person(self, channel: Channel, person_id: str) -> Person: ...

    async def send(self, place: Place, post: Post, key: str) -> str:
        """Post a message marked with `key`, and return its id."""

    async def edit(self, place: Place, message_id: str, post: Post, key: str) -> None:
        """Replace all of a message's content, even if it was left streaming."""

    async def delete(self, place: Place, message_id: str) -> None: ...

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        """The id of the message sent (or streamed) with `key` after `since`, if there is one."""

    async def download(self, channel: Channel, file: File, limit: int) -> bytes:
        """An attachment's content. Refuses anything over `limit` bytes."""

    def thread_of(self, place: Place, message_id: str) -> str:
        """The conversation that a message of ours, sent to `place`, belongs to."""

    def link(self, place: Place, message_id: str) -> str | None:
        """A message's address, worked out without a request."""

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Adapter:
    """What an entry point in `tagmate.platforms` names. Its functions import the platform's code.

    Both get the settings as variables. `open` also gets DATA_DIR, and makes no request.
    """

    title: str
    variables: tuple[str, ...]  # Any one of them switches it on.
    open: Callable[[Mapping[str, str], Path], Platform]
    check: Callable[[Mapping[str, str]], Awaitable[Sequence[Check]]]  # For `tagmate doctor`.
    setup: str = ""  # How to switch it on, in a sentence.

    def is_on(self, env: Mapping[str, str]) -> bool:
        return any(name in env for name in self.variables)


@dataclass(frozen=True, slots=True)
class Unit:
    """What the operator lets in at once: a server, a group or a direct chat."""

    id: str  # The `workspace` of its channels, or the `id` of its only one.
    name: str


@runtime_checkable
class Pairs(Protocol):
    """Anyone can reach the bot here, so a chat counts only once the operator has paired it."""

    def unit(self, channel: Channel) -> Unit: ...


@runtime_checkable
class Hosted(Protocol):
    """Its events arrive as requests to the public listener."""

    @property
    def routes(self) -> Sequence[Route]: ...

    def reachable(self) -> None:
        """The listener's port is open."""


@runtime_checkable
class Menus(Protocol):
    def offer_commands(self, commands: Mapping[str, str], matches: Callable[[str], object]) -> None:
        """Called before `listen`, with each command's first word and its summary.

        `matches` is true of any text that is a command, in spellings that aren't listed too.
        """


@runtime_checkable
class Reactions(Protocol):
    async def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        """Add a reaction, named as in ":eyes:" without the colons."""


@runtime_checkable
class Members(Protocol):
    async def has_member(self, channel: Channel, person_id: str) -> bool:
        """Whether the person is in a private channel now."""


@runtime_checkable
class Guests(Protocol):
    async def has_guests(self, channel: Channel) -> bool:
        """Whether guests can read a channel. Each run asks, so remember the answer."""


class Remembered(Protocol):
    """Such as `platforms.cache.Cache`."""

    on_forget: Callable[[str | None], None]  # Told each key that is dropped. None is all of them.

    def forget(self, key: str) -> None: ...

    def clear(self) -> None: ...


@runtime_checkable
class Remembers(Protocol):
    @property
    def caches(self) -> Mapping[str, Remembered]:
        """Those that events correct. In a cluster, all forget what the one that listens does."""


@runtime_checkable
class Streams(Protocol):
    """Native streaming. `text` is only what is new; `steps` are only those that changed."""

    def can_stream(self, place: Place) -> bool: ...

    async def start_stream(
        self, place: Place, reader_id: str, text: str, steps: Sequence[Step]
    ) -> str: ...

    async def append_stream(
        self, place: Place, message_id: str, text: str, steps: Sequence[Step]
    ) -> None: ...

    async def stop_stream(self, place: Place, message_id: str, rest: Post, key: str) -> None:
        """Append `rest`, with its footer and buttons, and end the stream."""


@runtime_checkable
class Whispers(Protocol):
    async def whisper(self, place: Place, person_id: str, post: Post, token: str = "") -> None:
        """Show a post to one person; it may never arrive. `token` is that of their click.

        Raises NotPrivate if there is no way just now. A DM then gets an ordinary message.
        """


@runtime_checkable
class Uploads(Protocol):
    async def upload(self, place: Place, name: str, content: bytes, key: str) -> str:
        """Share a file and return its id. `find_sent` finds it by `key`."""


@runtime_checkable
class Backlogs(Protocol):
    async def backlog(self, channel: Channel, since: float, cursor: str) -> Page:
        """The next part of what was said after `since`, threads included. "" starts at the newest.

        It waits as long as it must to leave most of every rate limit to replies.
        """


@runtime_checkable
class Canvases(Protocol):
    async def create_canvas(self, channel: Channel, title: str, markdown: str) -> str:
        """Create a document that the channel can open, and return its address."""
