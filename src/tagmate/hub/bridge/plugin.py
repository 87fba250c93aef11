"""The server's part in a bridge. Where nothing is bridged, each hook returns at its first line."""

from functools import partial

from sqlalchemy import select

from tagmate.core.chat import Message
from tagmate.delivery.parcels import Address
from tagmate.hub import sources
from tagmate.hub.bridge import erasing, inbound, outbound, rows, teammate
from tagmate.hub.names import is_hub
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.erasing import Erasure, delete_messages
from tagmate.runtime.plugins import Kind, Registry
from tagmate.runtime.services import Services
from tagmate.runtime.tool import Tool, from_function
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tagmate.store.timers import Timer


def register(registry: Registry) -> None:
    bridged = rows.Bridged()
    step = "Messaging the agents"
    tool = from_function(teammate.message_agents, step=step, guard=teammate.after_reading)
    registry.add_kind(Kind(teammate.KIND, "always", unattended=True))
    registry.job(rows.MENTION, leading=True)(teammate.on_mention)
    registry.eraser(erasing.erase)
    registry.eraser(sources.erase)

    @registry.job(rows.RELAY, leading=True)
    def relay(tx: Tx, services: Services, timer: Timer) -> None:
        bridged.load(tx)  # A new bridge is known before anyone in chat is told of it.
        outbound.relay(tx, services, timer)

    @registry.on_stored
    def stored(tx: Tx, scope: Scope, message: Message, number: int) -> None:
        channel_id = scope.channel_id
        if is_hub(message.place.channel):
            rows.offer(tx, channel_id, number)
            return
        if bridged.stale:
            bridged.load(tx)
        if channel_id in bridged.ids and (bridge := rows.bridge_to(tx, channel_id)):
            inbound.hear(tx, scope.services, bridge, message, number)

    @registry.on_start
    async def start(services: Services) -> None:
        services.outbox.on_sent.append(partial(registry.attempt_now, _sent, services))

    @registry.toolset
    async def toolset(ctx: Context) -> list[Tool]:
        if bridged.stale:
            await ctx.db.read(bridged.load)
        return [tool] * (ctx.channel_id in bridged.ids and ctx.run.in_chat)


def _sent(services: Services, tx: Tx, address: Address, message: Message, number: int) -> None:
    chat_id, place = address.channel_id, message.place
    if is_hub(place.channel):
        rows.offer(tx, address.channel_id, number)
    elif original := outbound.message_of(address.key):
        rows.relay_at(tx, chat_id)
        erased = select(messages.c.id).where(messages.c.deleted)
        if tx.one(erased.where(messages.c.id == number)):  # Deleted in chat before we knew its id.
            sources.erase_by_id(tx, services, Erasure(chat_id, "deletion"), [original])
        elif tx.one(erased.where(messages.c.id == original)):
            delete_messages(tx, services, chat_id, [message.id])
        else:
            inbound.pair(tx, number, original, inbound=False)
            if place.thread == message.id and (bridge := rows.bridge_to(tx, chat_id)):
                inbound.hear_early(tx, services, bridge, place)
