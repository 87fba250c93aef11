"""In a cluster only the gateway sends, so that order and rate limits are kept in one place."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import select

from tagmate.core.chat import Channel, Place
from tagmate.core.platform import Platform, Post
from tagmate.core.secrets import Redactor
from tagmate.delivery import parcels
from tagmate.delivery.outbox import Glimpse, Outbox
from tagmate.delivery.parcels import Address, Parcel
from tagmate.delivery.progress import Progress
from tagmate.store.bus import Bus, publish
from tagmate.store.database import Database, StoreError, Tx
from tagmate.store.schema import runs

_EVERY = 0.5
_REPEAT_AFTER, _SHOWN_FOR = 5, 12  # Progress that is not repeated came from a worker that has gone.


@dataclass(frozen=True, slots=True)
class _Note:
    place: Place
    post: Post
    only_for: str | None
    token: str


_GLIMPSE = TypeAdapter(tuple[Address, Glimpse])
_NOTE = TypeAdapter(_Note)
_REACTION = TypeAdapter(tuple[Channel, str, str])


class Relay(Outbox):
    """The outbox of a process that leaves the sending to the gateway."""

    def __init__(
        self,
        db: Database,
        platforms: Mapping[str, Platform],
        redact: Redactor,
        data_dir: Path,
        bus: Bus,
    ) -> None:
        super().__init__(db, platforms, redact, data_dir)
        self._bus = bus

    @contextlib.contextmanager
    def live(self, address: Address, progress: Progress) -> Iterator[None]:
        task = self._tasks.start(self._pass_on(address, progress), "progress")
        try:
            yield
        finally:
            task.cancel()

    def react(self, channel: Channel, message_id: str, emoji: str) -> None:
        self._bus.send("reaction", (channel, message_id, emoji))

    def start_note(self, place: Place, post: Post, only_for: str | None, token: str) -> None:
        self._bus.send("note", _Note(place, post, only_for, token))

    async def resume(self) -> None:
        """The gateway does it."""

    def _promised(self, tx: Tx, parcel: Parcel) -> None:
        publish(tx, "parcel", (parcel.address.key, parcel.standing.certain))

    async def _pass_on(self, address: Address, progress: Progress) -> None:
        last, due = None, 0.0
        with contextlib.suppress(StoreError):
            while True:
                await asyncio.sleep(_EVERY)
                glimpse = self.glimpse(address, progress)
                if glimpse and (glimpse != last or time.monotonic() > due):
                    last, due = glimpse, time.monotonic() + _REPEAT_AFTER
                    await self._db.write(publish, "glimpse", (address, glimpse))


def receive(bus: Bus, outbox: Outbox) -> None:
    """Have the gateway's outbox send what the others pass on."""

    def parcel(tx: Tx, body: Any) -> None:
        key, certain = body
        if found := parcels.pending(tx, key, certain=certain):
            tx.then(outbox.hand_over, found)

    def glimpse(tx: Tx, body: Any) -> None:
        """It must not follow the run's last word, such as that of a Stop that overtook it."""
        address, shown = _GLIMPSE.validate_python(body)
        if tx.one(select(runs.c.id).where(runs.c.id == address.run_id, runs.c.state == "running")):
            tx.then(outbox.show_for, _SHOWN_FOR, address, shown)

    def note(tx: Tx, body: Any) -> None:
        found = _NOTE.validate_python(body)
        tx.then(outbox.start_note, found.place, found.post, found.only_for, found.token)

    def reaction(tx: Tx, body: Any) -> None:
        tx.then(outbox.react, *_REACTION.validate_python(body))

    bus.handlers |= {"parcel": parcel, "glimpse": glimpse, "note": note, "reaction": reaction}
