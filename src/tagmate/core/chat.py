"""People, channels and messages, and the events that platforms report about them."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

# How every platform's mentions are written inside Tagmate: <@id> or <@id|name>.
MENTION = re.compile(r"<@([\w.:-]{1,80})(?:\|([^<>\n]{0,200}))?>")
RELAYED = "relayed"  # The author's id on what the teammate posts for someone else.


class Role(IntEnum):
    """Ordered by trust. Platforms report up to ADMIN; OPERATOR comes from settings or the shell."""

    SELF = -1
    BOT = 0
    OUTSIDER = 1
    GUEST = 2
    MEMBER = 3
    ADMIN = 4
    OPERATOR = 5


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str
    role: Role
    timezone: str = ""  # Empty where the platform gives none.


@dataclass(frozen=True, slots=True)
class Channel:
    platform: str
    workspace: str
    id: str
    name: str = ""
    kind: Literal["public", "private", "dm"] = "private"
    shared: bool = False  # People from outside can read it, so it keeps to what is its own.
    joined: bool = True  # The teammate was invited; always true of a DM with it.
    parent: str = ""  # The id of the channel that a private thread was opened in.

    @property
    def folder(self) -> str:
        return self.id if self.platform == "slack" else f"{self.platform}-{self.id}"

    @property
    def policy_folder(self) -> str:
        """Any member can open a private thread, so it is under its parent's rules and limits."""
        return replace(self, id=self.parent).folder if self.parent else self.folder


@dataclass(frozen=True, slots=True)
class Place:
    """Where a conversation happens. An empty thread is the chat itself."""

    channel: Channel
    thread: str = ""


@dataclass(frozen=True, slots=True)
class File:
    """An attachment. `id` is whatever its platform needs to download it, and never a secret."""

    id: str
    name: str
    media_type: str = ""
    size: int = 0


@dataclass(frozen=True, slots=True)
class Message:
    """A message as it stands now. Reporting it again with a later `edited_at` is an edit."""

    place: Place  # A message that can start a thread has its own id as the thread.
    id: str
    author: Person
    text: str  # Plain text or Markdown. Alerts and forwards are lines quoted with "> ".
    at: float
    addressed: bool = False  # A DM, or the author's own words mention the teammate.
    edited_at: float = 0
    files: tuple[File, ...] = ()
    reply_to: str = ""  # The id of the message that its author picked to answer.
    more_files: bool = False  # An edit names only some of its files, so the stored ones stay.
    by_reply: bool = False  # It is `addressed` only in that it answers a message that we sent.


@dataclass(frozen=True, slots=True)
class Deletion:
    channel: Channel
    id: str


@dataclass(frozen=True, slots=True)
class Listing:
    """All that exists between two times, so anything else stored there was deleted.

    With an empty thread it lists top-level messages; otherwise that thread's replies.
    """

    place: Place
    start: float
    end: float
    ids: frozenset[str]


@dataclass(frozen=True, slots=True)
class Click:
    place: Place
    person: Person
    action: str
    value: str
    token: str = ""  # What the platform needs to answer this click privately.


@dataclass(frozen=True, slots=True)
class Stop:
    """The platform's own Stop button."""

    place: Place
    person: Person


@dataclass(frozen=True, slots=True)
class Reaction:
    """Someone put an emoji on a message, or took it off."""

    channel: Channel
    message_id: str
    person: Person
    emoji: str  # Named as in ":-1:", without the colons or a skin tone.
    added: bool = True


@dataclass(frozen=True, slots=True)
class ChannelUpdate:
    """The teammate joined or left, or the channel was renamed, shared or given a new id."""

    channel: Channel
    old_id: str | None = None


Event = Message | Deletion | Listing | Click | Stop | Reaction | ChannelUpdate
