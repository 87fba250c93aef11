"""Hub messages that a model wrote from others, and that go when those do."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import groupby, product

from sqlalchemy import delete, select

from tagmate.hub.tables import sources
from tagmate.runtime import erasing
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.database import Tx, upsert
from tagmate.store.schema import messages

_m, _s = messages.c, sources.c


def note_sources(tx: Tx, made: Iterable[int], drawn_from: Iterable[int]) -> None:
    if pairs := [{"message_id": a, "source_id": b} for a, b in product(made, drawn_from)]:
        tx.run(upsert(sources).on_conflict_do_nothing(), pairs)


def sources_of(tx: Tx, ids: Collection[int]) -> set[int]:
    return {number for (number,) in tx.all(select(_s.source_id).where(_s.message_id.in_(ids)))}


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    if gone.messages and not gone.edited:
        made = tx.all(delete(sources).where(_s.source_id.in_(gone.ids)).returning(_s.message_id))
        if not gone.keep_learned:
            erase_by_id(tx, services, gone, {number for (number,) in made})


def erase_by_id(tx: Tx, services: Services, like: Erasure, ids: Collection[int]) -> None:
    """Erase these messages too, for the same cause, wherever they are."""
    query = select(messages).where(_m.id.in_(ids), ~_m.deleted).order_by(_m.channel_id)
    for channel_id, found in groupby(tx.all(query) if ids else (), lambda row: row.channel_id):
        named = replace(like, channel_id=channel_id, messages=list(found), runs=(), rest=None)
        erasing.erase(tx, services, named)
