"""An erasure on one side of a bridge reaches the other."""

from collections.abc import Sequence

from sqlalchemy import delete, select, update

from tagmate.delivery import parcels
from tagmate.hub.bridge import inbound, outbound, rows
from tagmate.hub.rooms import load_room
from tagmate.hub.sources import erase_by_id
from tagmate.hub.tables import outgoing, twins
from tagmate.runtime import erasing
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.database import Row, Tx
from tagmate.store.messages import files_in
from tagmate.store.schema import messages

_m, _t = messages.c, twins.c


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    if not gone.messages:
        return
    pairs = tx.all(select(twins).where(_t.chat_message_id.in_(gone.ids)))
    if gone.edited:
        _edit(tx, services, [pair for pair in pairs if pair.inbound])
    elif pairs:
        tx.run(delete(twins).where(_t.chat_message_id.in_(gone.ids)))
        # A chat's retention or `forget` is about its own record, and not the agents'.
        there = {pair.message_id for pair in pairs if pair.inbound or gone.cause == "deletion"}
        erase_by_id(tx, services, gone, there)
    elif load_room(tx, gone.channel_id):
        _take_down(tx, services, gone)


def _edit(tx: Tx, services: Services, pairs: Sequence[Row]) -> None:
    for pair in pairs:
        now = tx.one(select(messages).where(_m.id == pair.chat_message_id))
        if was := tx.one(select(messages).where(_m.id == pair.message_id, ~_m.deleted)):
            text = inbound.as_text(now.text, files_in(now.files))
            edit = update(messages).values(text=text, edited_at=now.edited_at)
            tx.run(edit.where(_m.id == pair.message_id))
            erasing.after_edit(tx, services, was)


def _take_down(tx: Tx, services: Services, gone: Erasure) -> None:
    """Hub messages that merely expire stay in chat, which has its own retention."""
    tx.run(delete(outgoing).where(outgoing.c.message_id.in_(gone.ids)))
    if gone.cause == "retention":
        return
    for message_id, address in outbound.in_outbox(tx, gone.ids).items():
        parcels.put(tx, address, None)  # This process may not be the one that can send.
        rows.queue(tx, address.channel_id, message_id)
    pairs = tx.all(delete(twins).where(_t.message_id.in_(gone.ids)).returning(twins))
    erase_by_id(tx, services, gone, [pair.chat_message_id for pair in pairs if not pair.inbound])
