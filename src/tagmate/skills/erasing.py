"""What an erasure means for skills: whatever drew on it is out of use until a person has looked."""

from dataclasses import astuple

from sqlalchemy import delete, select, update

from tagmate.core.errors import ConfigError
from tagmate.recall import remove_document, remove_documents
from tagmate.runtime.context import Scope
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.runtime.timers import TAGMATE
from tagmate.skills import ledger, matching
from tagmate.skills.ledger import Edit
from tagmate.skills.shelf import Found, scan, shelf_of
from tagmate.skills.tables import skills, sources, uses, versions
from tagmate.skills.text import Content, revised
from tagmate.store import journal
from tagmate.store.database import Tx

_HELD = {"status": "draft", "reason": ledger.SOURCE_GONE}
_CITING = select(skills.c.id, skills.c.name, sources.c.proposed).where(
    sources.c.skill_id == skills.c.id
)


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    cited = sources.c.message_id.in_(gone.ids)
    tx.run(delete(uses).where(uses.c.run_id.in_([run.id for run in gone.runs])))
    if gone.keep_learned:
        tx.run(delete(sources).where(cited))
    journal.cite_standing(tx, [id_ for (id_,) in tx.all(select(sources.c.message_id).where(cited))])
    for row in tx.all(_CITING.where(cited).distinct()):
        scope = ledger.own_scope(tx, services, gone.channel_id)
        if row.proposed:
            ledger.set_proposal(tx, row.id, None)
            ledger.record(tx, scope, TAGMATE.id, "proposal dropped", row.name)
            continue
        for found in scan(services.settings.channels_dir, scope.channel.folder):
            if found.name == row.name and found.folder == scope.channel.folder:
                _change(tx, scope, "sent to review", _held(found))
        _drop_history(tx, scope, row.name)
    if gone.whole:
        _erase_all(tx, ledger.own_scope(tx, services, gone.channel_id))


async def sweep(services: Services, channel_id: int, echo: Echo) -> None:
    """A skill in review keeps its steps, but not the erased message's own words."""

    def blot(tx: Tx) -> None:
        scope = ledger.own_scope(tx, services, channel_id)
        for skill in shelf_of(services, scope.channel.folder).skills.values():
            if skill.reason != ledger.SOURCE_GONE or skill.shared:
                continue
            content = Content(*(echo.blot(part, sparing=True) for part in astuple(skill.content)))
            if content != skill.content:
                digest = {"digest": content.digest} if skill.learned else {}
                _change(tx, scope, "blotted", ledger.edit(skill, content, **digest))
                _drop_history(tx, scope, skill.name)

    known = await services.db.read(ledger.rows_in, channel_id)
    if echo and known:
        await services.db.write(blot)


def _erase_all(tx: Tx, scope: Scope) -> None:
    """Skills that people wrote or changed are their files, and stay."""
    for skill in shelf_of(scope.services, scope.channel.folder).skills.values():
        if skill.learned and not skill.shared:
            removal = Edit(skill.name, skill.found.path, ledger.current(skill.found.file), None)
            _change(tx, scope, "deleted", removal)
    for name in ledger.rows_in(tx, scope.channel_id):
        _drop_history(tx, scope, name)
    remove_documents(tx, scope.channel_id, matching.KIND)
    tx.run(update(skills).where(skills.c.channel_id == scope.channel_id).values(proposal=None))


def _change(tx: Tx, scope: Scope, action: str, edit: Edit) -> None:
    with ledger.if_possible(tx):
        ledger.commit(tx, scope, TAGMATE.id, action, edit, undoable=False)


def _drop_history(tx: Tx, scope: Scope, name: str) -> None:
    own = versions.c.skill_id == ledger.row_of(tx, scope.channel_id, name).id
    tx.run(delete(versions).where(own))
    remove_document(tx, scope.channel_id, matching.KIND, name)


def _held(found: Found) -> Edit:
    """From the bare text, since a file that is broken today may be mended tomorrow."""
    text = ledger.current(found.file) or ""
    try:
        after = revised(text, **_HELD)
    except ConfigError:
        after = revised("", **_HELD) + text
    return Edit(found.name, found.path, text, after)
