"""Which channels are bridged, and what is left for the server when an agent has spoken."""

import re
import time
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import bindparam, select

from tagmate.hub.tables import bridges, outgoing
from tagmate.store.database import Tx, upsert
from tagmate.store.timers import Timer, set_timer

if TYPE_CHECKING:
    from tagmate.hub.rooms import Room

RELAY = "hub relay"
MENTION = "hub mention"

_TEAMMATE = re.compile(r"(?<![\w@/.-])@tagmate(?![\w@/-]|\.\w)", re.IGNORECASE)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_OF_HUB = select(bridges).where(bridges.c.channel_id == bindparam("id"))
_OF_CHAT = select(bridges).where(bridges.c.chat_id == bindparam("id"))
_NEW = upsert(outgoing)
_QUEUE = _NEW.on_conflict_do_update(
    index_elements=["message_id"], set_={"question": _NEW.excluded.question}
)


class Bridge(NamedTuple):
    channel_id: int  # The hub's side.
    chat_id: int
    everything: bool
    since: float


def bridge_from(tx: Tx, channel_id: int) -> Bridge | None:
    row = tx.one(_OF_HUB, {"id": channel_id})
    return Bridge(*row) if row else None


def bridge_to(tx: Tx, chat_id: int) -> Bridge | None:
    row = tx.one(_OF_CHAT, {"id": chat_id})
    return Bridge(*row) if row else None


def all_bridges(tx: Tx) -> list[Bridge]:
    return [Bridge(*row) for row in tx.all(select(bridges).order_by(bridges.c.since))]


def notice(tx: Tx, room: "Room", message_id: int, text: str) -> None:
    """An agent has said this. People may be reading along, and it may be for the teammate."""
    if room.kind == "channel":
        offer(tx, room.channel_id, message_id)
        if names_teammate(text):
            set_timer(tx, Timer(MENTION, room.channel_id, str(message_id), time.time()))


def names_teammate(text: str) -> bool:
    return "@" in text and bool(_TEAMMATE.search(_CODE.sub(" ", text)))


def offer(tx: Tx, channel_id: int, message_id: int, *, question: bool = False) -> None:
    """Have a hub message shown in chat, if its channel is bridged."""
    if bridge := bridge_from(tx, channel_id):
        queue(tx, bridge.chat_id, message_id, question=question)


def queue(tx: Tx, chat_id: int, message_id: int, *, question: bool = False) -> None:
    tx.run(_QUEUE, {"message_id": message_id, "chat_id": chat_id, "question": question})
    relay_at(tx, chat_id)


def relay_at(tx: Tx, chat_id: int, at: float = 0) -> None:
    """At once is always the same time: a timer that kept moving would never be taken."""
    set_timer(tx, Timer(RELAY, chat_id, "", at))


class Bridged:
    """The bridged chat channels, remembered so that the others' messages cost no query."""

    _SECONDS = 5

    def __init__(self) -> None:
        self.ids: frozenset[int] = frozenset()
        self._until = 0.0

    @property
    def stale(self) -> bool:
        return time.monotonic() > self._until

    def load(self, tx: Tx) -> None:
        self.ids = frozenset(bridge.chat_id for bridge in all_bridges(tx))
        self._until = time.monotonic() + self._SECONDS
