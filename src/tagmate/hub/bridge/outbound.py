"""From the hub to chat. One transaction takes a message off the queue and puts it in the outbox."""

import secrets
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from sqlalchemy import bindparam, delete, select

from tagmate.core.chat import Channel, Place, Role
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Post
from tagmate.delivery.parcels import Address
from tagmate.governance.access import closed_because
from tagmate.hub.bridge import rows
from tagmate.hub.tables import outgoing, twins
from tagmate.runtime import wording
from tagmate.runtime.admitting import look_for_outsiders
from tagmate.runtime.context import Scope
from tagmate.runtime.services import Services
from tagmate.runtime.timers import TAGMATE
from tagmate.store.channels import as_reported, load_channel
from tagmate.store.database import Row, Tx
from tagmate.store.schema import messages, outbox
from tagmate.store.timers import Timer

# Agents outrun any platform's rate limit. So few at a time leave room for the teammate's answers,
# and let a question pass a backlog.
AT_ONCE = 5
_KEY = "hub-"
_LOOK_AGAIN, _WHILE_SHUT = 5, 60  # A delivery moves things on, but a refusal tells nobody.

_m, _twin = messages.c, messages.alias("twin")
_QUEUED = select(messages, outgoing.c.question).join_from(outgoing, messages)
_NEXT = (
    _QUEUED.where(outgoing.c.chat_id == bindparam("chat"))
    .order_by(_m.deleted.desc(), outgoing.c.question.desc(), _m.id)
    .limit(AT_ONCE + 1)
)
_ON_THE_WAY = select(outbox.c.key).where(
    outbox.c.body.is_not(None), outbox.c.error.is_(None), outbox.c.channel_id == bindparam("chat")
)
_THREAD_THERE = (
    select(_twin.c.thread)
    .join_from(twins, _twin, _twin.c.id == twins.c.chat_message_id)
    .join(messages, _m.id == twins.c.message_id)
    .where(_m.channel_id == bindparam("room"), _m.thread == bindparam("thread"))
    .where(_twin.c.channel_id == bindparam("chat"))
    .order_by(_twin.c.id)
    .limit(1)
)


def relay(tx: Tx, services: Services, timer: Timer) -> None:
    """Where outsiders switch the teammate off, the platform is first asked who reads along."""
    chat_id = timer.channel_id
    with suppress(ConfigError):  # Then it is shut anyway.
        off = services.files.of(load_channel(tx, chat_id)).access.outsiders == "off"
        if off and tx.one(_NEXT, {"chat": chat_id}):
            rows.relay_at(tx, chat_id, time.time() + _WHILE_SHUT)  # In case the look fails.
            tx.then(lambda: services.tasks.start(_look_first(services, chat_id), "hub relay"))
            return
    _relay(tx, services, chat_id)


async def _look_first(services: Services, chat_id: int) -> None:
    chat, found = await services.db.read(as_reported, chat_id)
    await look_for_outsiders(Scope(services, chat_id, chat, TAGMATE), found)
    await services.db.write(_relay, services, chat_id)


def _relay(tx: Tx, services: Services, chat_id: int) -> None:
    chat = load_channel(tx, chat_id)
    if shut_because(services, chat):
        if tx.one(_NEXT, {"chat": chat_id}):
            rows.relay_at(tx, chat_id, time.time() + _WHILE_SHUT)
        return
    _skip_old(tx, services, chat_id, chat)
    ids = filter(None, (message_of(key) for (key,) in tx.all(_ON_THE_WAY, {"chat": chat_id})))
    busy = [thread for (thread,) in tx.all(select(_m.thread).where(_m.id.in_(list(ids))))]
    for message in tx.all(_NEXT, {"chat": chat_id}):
        sent = in_outbox(tx, [message.id]).get(message.id)
        if len(busy) >= AT_ONCE or not (address := sent or _address(tx, chat_id, message, busy)):
            rows.relay_at(tx, chat_id, time.time() + _LOOK_AGAIN)
            return
        if sent or not message.deleted:
            services.outbox.put(tx, address, None if message.deleted else _shown(message))
        tx.run(delete(outgoing).where(outgoing.c.message_id == message.id))
        busy.append(message.thread)


def shut_because(services: Services, chat: Channel) -> str | None:
    """Why nothing may cross to or from this chat channel now, if that is so."""
    try:
        off = services.files.of(chat).access.outsiders == "off"
    except ConfigError as error:
        return str(error)
    if off and chat.shared:
        return "I am switched off where guests or another organisation can read along."
    return closed_because(services.settings, chat)


def message_of(key: str) -> int | None:
    """The hub message that this key of the outbox shows, if it shows one."""
    return int(key.removeprefix(_KEY)) if key.startswith(_KEY) else None


def in_outbox(tx: Tx, ids: Collection[int]) -> dict[int, Address]:
    """Where those of these hub messages are that were shown in chat, or are on their way."""
    keys = {f"{_KEY}{number}": number for number in ids}
    found = {}
    for row in tx.all(select(outbox).where(outbox.c.key.in_(keys))):
        place = Place(load_channel(tx, row.channel_id), row.thread)
        found[keys[row.key]] = Address(row.key, row.channel_id, place)
    return found


def _address(tx: Tx, chat_id: int, message: Row, busy: Sequence[str]) -> Address | None:
    """None while the start of its thread is on the way. If that never crossed, it starts one."""
    which = {"chat": chat_id, "room": message.channel_id, "thread": message.thread}
    there = tx.one(_THREAD_THERE, which)
    if not there and message.thread in busy:
        return None
    place = Place(load_channel(tx, chat_id), there.thread if there else "")
    return Address(f"{_KEY}{message.id}", chat_id, place)


def _shown(message: Row) -> Post:
    name, _, project = message.author_name.partition("@")
    if message.author_role == Role.BOT:
        heading = f"**{name}** · {'global agent' if project == 'global' else f'agent in {project}'}"
    else:
        heading = f"**{wording.name(message.author_name).strip('_')}** · in the agents' channel"
    gap = "\n" if message.text[:1].isalpha() else "\n\n"  # A list or table needs a blank line.
    footer = f"{name} is waiting for an answer. Reply to this message." * message.question
    return Post(f"{heading}{gap}{message.text}", footer=footer, speaker=message.author_name)


def _skip_old(tx: Tx, services: Services, chat_id: int, chat: Channel) -> None:
    """After days away, the server must not bury the channel."""
    hours = services.settings.tagmate_catch_up_hours
    old = _m.id == outgoing.c.message_id, _m.at < time.time() - hours * 3600, ~_m.deleted
    skipping = delete(outgoing).where(
        outgoing.c.chat_id == chat_id, select(_m.id).where(*old).exists()
    )
    if count := tx.run(skipping):
        text = (
            f"I left out {count:,} of the agents' messages, which could not be shown here within "
            f"{hours:g} hours. The console has them."
        )
        services.outbox.put(tx, Address(secrets.token_hex(8), chat_id, Place(chat)), Post(text))
