"""What an erasure means for facts, and for MEMORY.md."""

import asyncio

from sqlalchemy import delete, select, update

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.memory import file, queue, rows
from tagmate.memory.pen import Pen
from tagmate.memory.tables import facts, sources, unread, versions
from tagmate.recall.terms import terms
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.runtime.timers import TAGMATE
from tagmate.store import journal
from tagmate.store.channels import load_channel
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tagmate.store.tombstones import Selection

_v = versions.c


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    pen, cited = Pen(tx, gone.channel_id, TAGMATE, "deletion"), sources.c.message_id.in_(gone.ids)
    tx.run(delete(unread).where(unread.c.message_id.in_(gone.ids)))
    if gone.keep_learned:
        tx.run(delete(sources).where(cited))
        return
    said = _read_again(tx, services, gone) if gone.edited else {}
    found = tx.all(select(sources.c.message_id).where(cited).distinct())
    journal.cite_standing(tx, [id_ for (id_,) in found])
    changed = [pen.erase(id_, set(terms(said.get(id_, "")))) for (id_,) in found]
    if gone.rest and gone.cause == "forget":
        changed.append(_erase_rest(pen, gone.rest))
    if gone.whole:
        file.remove(services.settings, load_channel(tx, gone.channel_id).folder)
    if any(changed):
        file.changed(tx, services, gone.channel_id)
        tx.then(file.sync_soon, services, gone.channel_id)


async def sweep(services: Services, channel_id: int, echo: Echo) -> None:
    """The erasure is not over until the file, and any copy that was set aside, shows it."""
    folder = (await services.db.read(load_channel, channel_id)).folder
    for _ in range(4):
        if not file.copies(services.settings, folder):
            return
        if problem := await file.sync(services, channel_id):
            raise TagmateError(problem)
        if not any(path.name.startswith(".") for path in file.copies(services.settings, folder)):
            return
        await asyncio.sleep(file.SETTLE)
    raise TagmateError(f"channels/{folder}/{file.NAME} is being edited, so an old copy is left.")


def _read_again(tx: Tx, services: Services, gone: Erasure) -> dict[int, str]:
    """Curation reads edited messages for what they say now, which is returned."""
    found = tx.all(select(messages).where(messages.c.id.in_(gone.ids)))
    channel = load_channel(tx, gone.channel_id)
    for message in found:
        if not services.refusal(channel, Person(message.author_id, "", Role(message.author_role))):
            queue.put(tx, gone.channel_id, message.id)
    return {message.id: message.text for message in found}


def _erase_rest(pen: Pen, rest: Selection) -> bool:
    """What was written without a message, in a terminal or in the file."""
    here = _v.fact_id.in_(select(facts.c.id).where(facts.c.channel_id == pen.channel_id))
    covered = here, rest.where(_v.at, _v.author_id)
    unsourced = _v.id.not_in(select(sources.c.version_id))
    theirs = {v.digest for v in rows.history(pen.tx, *covered, unsourced, _v.text != "")}
    found = rows.history(pen.tx, here, unsourced, _v.digest.in_(theirs))  # An undo makes copies.
    pen.blank(found)
    pen.tx.run(update(versions).where(*covered).values(author_name=""))
    if rest.whole:
        pen.tx.run(update(versions).where(here, _v.text == "").values(topic=""))
    return bool(found)
