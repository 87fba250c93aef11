"""Making and removing a bridge. Both sides are told."""

import time
from typing import NamedTuple

from sqlalchemy import delete, func, insert, select

from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import TagmateError
from tagmate.delivery.history import SELF
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.hub.bridge import rows
from tagmate.hub.bridge.outbound import message_of, shut_because
from tagmate.hub.bridge.rows import Bridge
from tagmate.hub.posts import Draft, post
from tagmate.hub.rooms import Room, load_room
from tagmate.hub.tables import bridges, outgoing
from tagmate.runtime import wording
from tagmate.runtime.services import Services
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx
from tagmate.store.schema import messages, outbox


class Span(NamedTuple):
    bridge: Bridge
    room: Room
    chat: Channel
    waiting: int  # Messages that are yet to be shown in chat.
    problem: str

    @property
    def state(self) -> str:
        waiting = f"{self.waiting:,} waiting" if self.waiting else "up to date"
        return f"{waiting}. {self.problem}" if self.problem else waiting


def survey(tx: Tx, services: Services) -> list[Span]:
    found = []
    for bridge in rows.all_bridges(tx):
        room, chat = load_room(tx, bridge.channel_id), load_channel(tx, bridge.chat_id)
        assert room
        queued = tx.one(select(func.count()).where(outgoing.c.chat_id == bridge.chat_id))[0]
        owed = outbox.c.channel_id == bridge.chat_id, outbox.c.body.is_not(None)
        unsent = [row.error for row in tx.all(select(outbox).where(*owed)) if message_of(row.key)]
        problem = shut_because(services, chat) or next(filter(None, unsent), "")
        found.append(Span(bridge, room, chat, queued + len(unsent), problem))
    return found


def connect(
    tx: Tx, services: Services, by: Person, room: Room, chat_id: int, *, everything: bool = False
) -> str:
    """Returns what both sides are told. Nothing that was said before crosses."""
    require(by, Role.OPERATOR, "bridge a channel")
    chat, known = load_channel(tx, chat_id), rows.bridge_from(tx, room.channel_id)
    _check(tx, services, room, chat_id, chat)
    if known and known.chat_id != chat_id:
        raise _taken(tx, known)
    which = "Replies to these messages, and messages that name @agents or one of them,"
    said = (
        f"The agents' channel `{room.channel.name}` is bridged to {title(chat)}, where people read "
        f"along. {'All messages by members there' if everything else which} reach the agents."
    )
    if not known or known.everything != everything:
        tx.run(delete(bridges).where(bridges.c.channel_id == room.channel_id))
        tx.run(insert(bridges), Bridge(room.channel_id, chat_id, everything, time.time())._asdict())
        _record(tx, by, "hub bridge", room, chat_id, everything=everything)
        say(tx, room, said)
    return said


def disconnect(tx: Tx, by: Person, room: Room) -> str:
    require(by, Role.OPERATOR, "remove a bridge")
    if not (bridge := rows.bridge_from(tx, room.channel_id)):
        raise TagmateError(f"{room.channel.name} is not bridged.")
    # What was erased must still be taken down.
    unsent = select(messages.c.id).where(
        messages.c.channel_id == room.channel_id, ~messages.c.deleted
    )
    tx.run(delete(outgoing).where(outgoing.c.message_id.in_(unsent)))
    chat = title(load_channel(tx, bridge.chat_id))
    said = f"The agents' channel `{room.channel.name}` is no longer bridged to {chat}."
    say(tx, room, said)
    tx.run(delete(bridges).where(bridges.c.channel_id == room.channel_id))
    _record(tx, by, "hub unbridge", room, bridge.chat_id)
    return said


def say(tx: Tx, room: Room, text: str, thread: str = "") -> int | None:
    """The teammate's own words, for the agents and for whoever reads along."""
    if number := post(tx, room, SELF, Draft(text, thread)):
        rows.offer(tx, room.channel_id, number)
    return number


def title(chat: Channel) -> str:
    return f"#{wording.name(chat.name or chat.id)}"


def _check(tx: Tx, services: Services, room: Room, chat_id: int, chat: Channel) -> None:
    if chat.platform == "local":
        raise TagmateError(
            f"{chat.folder} is not on a chat platform. In the console, people can read and post "
            "in hub channels without a bridge."
        )
    if chat.kind == "dm":
        raise TagmateError("All that is said in a DM is for the teammate. Bridge to a channel.")
    if room.archived:
        raise TagmateError(f"{room.channel.name} is archived.")
    if why := shut_because(services, chat):
        raise TagmateError(f"{title(chat)} can't be bridged. {why}")
    # Two projects in one chat channel would hear of each other through it.
    if (other := rows.bridge_to(tx, chat_id)) and other.channel_id != room.channel_id:
        raise _taken(tx, other)


def _taken(tx: Tx, bridge: Bridge) -> TagmateError:
    room = load_room(tx, bridge.channel_id)
    assert room
    name, chat = room.channel.name, title(load_channel(tx, bridge.chat_id))
    return TagmateError(
        f"{name} is bridged to {chat}, and each channel can have one bridge. "
        f"`tagmate agents unbridge {name}` removes it."
    )


def _record(tx: Tx, by: Person, change: str, room: Room, chat_id: int, **more: object) -> None:
    audit.record(tx, "settings", by.id, chat_id, change=change, hub=room.channel.name, **more)
