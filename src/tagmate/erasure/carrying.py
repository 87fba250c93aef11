"""Carrying an installation's erasures over to the backup that is about to replace it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlalchemy import insert, inspect, select, update
from sqlalchemy.exc import DatabaseError

from tagmate.core.chat import Channel, Person
from tagmate.erasure import changes
from tagmate.governance import audit
from tagmate.runtime.erasing import AT_ONCE, delete_messages
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels, save_channel
from tagmate.store.connections import connect
from tagmate.store.database import Row, Tx
from tagmate.store.schema import channels, messages, tombstones

_c, _m = tombstones.c, messages.c
_CHANNELS = select(*(channels.c[n] for n in ("id", "platform", "workspace", "key", "name", "kind")))


@dataclass(frozen=True, slots=True)
class Ledger:
    """All that an installation knows of what it erased. Ids are its own."""

    channels: dict[int, Channel] = field(default_factory=dict)
    tombstones: Sequence[Row] = ()
    deleted: dict[int, list[str]] = field(default_factory=dict)  # Messages' keys, by channel.
    head: str = ""  # Of its audit record.
    problem: str = ""


def read_ledger(database: Path) -> Ledger:
    """The database may be of any age, and damaged: that is why people restore."""
    ledger, engine = Ledger(), connect(database)
    if not database.exists():
        return ledger
    try:
        with engine.connect() as connection:
            tx, tables = Tx(connection), inspect(connection).get_table_names()
            if messages.name not in tables:
                return ledger
            ledger.channels.update({row.id: Channel(*row[1:]) for row in tx.all(_CHANNELS)})
            if tombstones.name in tables:
                ledger = replace(ledger, tombstones=tx.all(select(tombstones)))
            for channel_id, key in connection.execute(
                select(_m.channel_id, _m.key).where(_m.deleted)
            ):
                ledger.deleted.setdefault(channel_id, []).append(key)
            return replace(ledger, head=str(audit.head(tx)))
    except DatabaseError as error:
        problem = (
            f"The replaced database could not all be read ({error.orig}), so what was erased "
            "after the backup may be back. Run `tagmate forget` for it again."
        )
        return replace(ledger, problem=problem)
    finally:
        engine.dispose()


async def carry(services: Services, by: Person, ledger: Ledger) -> int:
    """Returns how many of the backup's messages had to go."""
    ids = await services.db.write(_copy_tombstones, ledger)
    # Tombstones first, since what merely expired must not be erased as if it were deleted.
    erased = (await changes.finish(services, by)).count.messages
    for channel_id, keys in ledger.deleted.items():
        for start in range(0, len(keys), AT_ONCE):
            part = keys[start : start + AT_ONCE]
            erased += await services.db.write(delete_messages, services, ids[channel_id], part)
    return erased


def _copy_tombstones(tx: Tx, ledger: Ledger) -> dict[int, int]:
    """Returns the id that each channel has in the backup."""
    known = {(c.platform, c.id): id_ for id_, c in all_channels(tx).items()}
    needed = {row.channel_id for row in ledger.tombstones} | ledger.deleted.keys()
    ids = {
        id_: known.get((c.platform, c.id)) or save_channel(tx, replace(c, joined=False))
        for id_, c in ledger.channels.items()
        if id_ in needed
    }
    for row in ledger.tombstones:
        same = {name: getattr(row, name) for name in ("cause", "platform", "person", "since")}
        same["channel_id"] = row.channel_id and ids[row.channel_id]
        had = tx.one(select(tombstones).filter_by(**same).order_by(_c.until.desc()))
        if had is None:
            tx.run(insert(tombstones), same | {"until": row.until, "owed": True})
        elif row.cause == "opt_out":  # They may have opted in again since.
            tx.run(
                update(tombstones).where(_c.id == had.id).values(until=min(had.until, row.until))
            )
        elif row.until > had.until:
            tx.run(update(tombstones).where(_c.id == had.id).values(until=row.until, owed=True))
    return ids
