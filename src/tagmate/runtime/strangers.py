"""Strangers get nothing: an event from a chat that is not paired goes no further than here."""

import time
from collections.abc import Callable
from dataclasses import replace

from tagmate.core.chat import Channel, ChannelUpdate, Click, Event, Listing, Message, Role, Stop
from tagmate.core.platform import Pairs, Post
from tagmate.governance import pairing
from tagmate.runtime.services import Services
from tagmate.store.database import Tx

_NOTICE = (
    "I don't work in this chat yet, and keep nothing that is said here. Whoever runs me can let "
    "it in within the hour, with:\n`tagmate channels allow {code}`"
)


def channel_of(event: Event) -> Channel:
    if isinstance(event, Message | Listing | Click | Stop):
        return event.place.channel
    return event.channel


class Doorkeeper:
    def __init__(self, services: Services, on_pairing: Callable[[], None]) -> None:
        """`on_pairing` is called on first meeting a pairing, which any process may have made."""
        self._services, self._on_pairing = services, on_pairing
        platforms = services.registry.platforms
        self._guarded = {name: p for name, p in platforms.items() if isinstance(p, Pairs)}
        self._met: set[float] = set()

    def paired_at(self, tx: Tx, channel: Channel) -> float | None:
        """None for a stranger's chat, and 0 on a platform that needs no pairing."""
        platform = self._guarded.get(channel.platform)
        return pairing.paired_at(tx, channel.platform, platform.unit(channel).id) if platform else 0

    def admit(self, tx: Tx, event: Event) -> float | None:
        """As `paired_at`. A stranger who speaks to the teammate is shown a code, once."""
        channel = channel_of(event)
        platform = self._guarded.get(channel.platform)
        if platform is None:
            return 0
        unit = platform.unit(channel)
        if isinstance(event, ChannelUpdate) and event.old_id:
            old = platform.unit(replace(channel, id=event.old_id))
            pairing.move(tx, channel.platform, old.id, unit.id)
        since = pairing.paired_at(tx, channel.platform, unit.id)
        if since is not None:
            if since not in self._met:
                self._met.add(since)
                self._on_pairing()
        elif isinstance(event, Message) and _knocks(event):
            code = pairing.offer_code(tx, channel.platform, unit)
            if code:
                place = event.place
                place = replace(place, thread="") if place.thread == event.id else place
                tx.then(self._services.outbox.note, place, Post(_NOTICE.format(code=code)))
        return since


def _knocks(message: Message) -> bool:
    recent = message.at > time.time() - pairing.CODE_SECONDS
    return message.addressed and message.author.role > Role.BOT and recent
