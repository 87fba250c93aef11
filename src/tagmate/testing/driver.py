"""How the contract acts as people on a fake platform, and looks at what the teammate did there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

Who = Literal["alice", "bob", "admin"]  # Each is shown by that name, capitalised.
Lack = Literal[
    "admins",  # Its own roles don't say who is one.
    "catch_up",  # What is said while Tagmate is down is lost.
    "deletions",  # They are not reported.
    "group_files",  # Files pass only in direct chats.
    "lookup",  # Nothing tells whether a send arrived once its answer is lost.
    "private_notes",  # A group can't show a message to one person, even after their click.
    "reactions",  # They are not reported.
    "strangers",  # Only the operator can install it, so there is no pairing.
]
Trouble = Literal[
    "limited",  # Refused with a 429 and a short wait.
    "lost",  # It takes effect, and the connection drops before the answer.
    "hung",  # It takes effect, and is never answered.
]


@dataclass(frozen=True, slots=True)
class Seen:
    """One of the teammate's messages, as it stands now."""

    chat: str
    id: str
    text: str  # As a reader sees it, with any live steps and footer.
    under: str = ""  # The person's message that starts its thread or chain of replies.
    buttons: Sequence[str] = ()  # Their labels.
    files: Mapping[str, bytes] = field(default_factory=dict)
    pings_all: bool = False  # It notified the whole chat.
    only_for: str | None = None  # A `Who`, if nobody else can see it.
    raw: object = None  # For the driver's own use.


class Driver(Protocol):
    """Actions return once the platform has taken them; Tagmate may hear of them later."""

    @property
    def name(self) -> str:
        """The platform's."""

    @property
    def lacks(self) -> frozenset[Lack]: ...

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that switch the platform on and point it at the fake."""

    @property
    def connected(self) -> bool:
        """Whether an event would reach Tagmate now."""

    @property
    def violations(self) -> Sequence[str]:
        """The requests so far that the real platform would refuse as malformed or too long."""

    async def new_chat(self, kind: Literal["group", "dm"]) -> str:
        """A group with all three people and the teammate, or Alice's one direct chat with it.

        Where there is pairing, each is a unit of its own.
        """

    async def say(
        self,
        chat: str,
        who: Who,
        text: str,
        *,
        mention: bool = False,
        after: Seen | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> str:
        """Post and return the id. `after` goes on with that conversation, as people do there."""

    async def edit(self, chat: str, message_id: str, text: str) -> None: ...

    async def delete(self, chat: str, message_id: str) -> None: ...

    async def click(self, who: Who, seen: Seen, label: str) -> None: ...

    async def thumb_up(self, who: Who, seen: Seen) -> None: ...

    def seen(self, chat: str) -> Sequence[Seen]:
        """The teammate's messages there, threads and private notes included, oldest first."""

    def trouble(self, how: Trouble) -> None:
        """Make this happen to the next request that posts a message."""
