"""The one way in which a skill's file changes: with its version and audit record, or not at all.

Files are written inside the transaction, whose lock orders writers across processes. Writing is
safe to repeat, and refuses a file that someone has changed since it was read.
"""

import contextlib
import secrets
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import structlog
from sqlalchemy import bindparam, delete, insert, select, update

from tagmate.config.text import read_text, write_text
from tagmate.core.errors import Changed, TagmateError
from tagmate.governance import audit
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.services import Services
from tagmate.runtime.timers import TAGMATE
from tagmate.skills.shelf import Skill
from tagmate.skills.tables import skills, sources, uses, versions
from tagmate.skills.text import Content, parse, revised
from tagmate.store.channels import load_channel
from tagmate.store.database import Row, Tx, upsert

log = structlog.get_logger()

MAX_VERSIONS = 50  # For one skill.
SOURCE_GONE = "a message that it was learned from was edited or deleted"

_ROW = select(skills).where(
    skills.c.channel_id == bindparam("channel_id"), skills.c.name == bindparam("name")
)
_CHANGE = update(skills).where(skills.c.id == bindparam("skill"))
_SOURCES = select(sources.c.message_id).where(
    sources.c.skill_id == bindparam("skill"), sources.c.proposed == bindparam("proposed")
)


@dataclass(frozen=True, slots=True)
class Edit:
    name: str
    path: str  # Within the channel's `skills/`.
    before: str | None  # None stands for no file.
    after: str | None


def own_scope(tx: Tx, services: Services, channel_id: int) -> Scope:
    """For what Tagmate does unasked."""
    return Scope(services, channel_id, load_channel(tx, channel_id), TAGMATE)


def edit(skill: Skill, content: Content | None = None, /, **fields: object) -> Edit:
    """From the file as it is, so that a secret which a person keeps there is not lost."""
    before = read_text(skill.found.file, skill.found.label)
    if before != skill.text and not _same_file(skill):
        raise Changed(f"`{skill.name}` was changed meanwhile. Look at it, and try again.")
    after = revised(before, content, **fields)
    parse(after, f"{skill.found.label}, if I changed it")
    return Edit(skill.name, skill.found.path, before, after)


def commit(
    tx: Tx, scope: Scope, actor: str, action: str, *edits: Edit, undoable: bool = True
) -> None:
    """Call this last in its transaction, so that nothing can fail after the files are written."""
    change, clean = secrets.token_hex(8), scope.services.clean
    files = [(scope.folder / "skills" / one.path, one) for one in edits]
    for file, one in files:
        if current(file) not in (one.before, one.after):
            raise Changed(f"`{one.name}` was changed meanwhile. Look at it, and try again.")
        skill_id = row_of(tx, scope.channel_id, one.name).id
        texts = {
            "before": one.before and clean(one.before),
            "after": one.after and clean(one.after),
        }
        what = {"change": change, "action": action, "actor": actor, "path": one.path}
        rest = {"skill_id": skill_id, "at": time.time(), "undoable": undoable}
        tx.run(insert(versions), texts | what | rest)
        own = versions.c.skill_id == skill_id
        kept = select(versions.c.id).where(own).order_by(versions.c.id.desc()).limit(MAX_VERSIONS)
        tx.run(delete(versions).where(own, versions.c.id.not_in(kept)))
        record(tx, scope, actor, action, one.name)
    for file, one in files:
        _write(file, one)


@contextlib.contextmanager
def if_possible(tx: Tx) -> Iterator[None]:
    """For a change that nobody asked for: a file that refuses it must not stop other work."""
    try:
        with tx.connection.begin_nested():
            yield
    except TagmateError as error:
        log.warning("a skill's status can't be changed", cause=str(error))


def record(tx: Tx, scope: Scope, actor: str, action: str, name: str) -> None:
    run_id = scope.run.id if isinstance(scope, Context) else None
    audit.record(tx, "skill", actor, scope.channel_id, run_id, change=action, skill=name)


def current(file: Path) -> str | None:
    return read_text(file, file.name) if file.exists() else None


def row_of(tx: Tx, channel_id: int, name: str) -> Row:
    which = {"channel_id": channel_id, "name": name}
    return tx.one(_ROW, which) or tx.one(insert(skills).returning(skills), which)


def rows_in(tx: Tx, channel_id: int) -> dict[str, Row]:
    return {r.name: r for r in tx.all(select(skills).where(skills.c.channel_id == channel_id))}


def change_row(tx: Tx, skill_id: int, **values: object) -> None:
    tx.run(_CHANGE, {"skill": skill_id, **values})


def start_afresh(tx: Tx, skill_id: int, **values: object) -> None:
    """Earlier failures and idleness don't count against a new text, or a person's decision."""
    change_row(tx, skill_id, streak=0, changed_at=time.time(), **values)
    tx.run(delete(uses).where(uses.c.skill_id == skill_id, uses.c.failed))


def sources_of(tx: Tx, skill_id: int, proposed: bool = False) -> list[int]:
    return [row.message_id for row in tx.all(_SOURCES, {"skill": skill_id, "proposed": proposed})]


def cite(tx: Tx, skill_id: int, messages: Iterable[int], proposed: bool = False) -> None:
    if rows := [{"message_id": m, "skill_id": skill_id, "proposed": proposed} for m in messages]:
        tx.run(upsert(sources).on_conflict_do_nothing(), rows)


def set_proposal(tx: Tx, skill_id: int, text: str | None, messages: Collection[int] = ()) -> None:
    change_row(tx, skill_id, proposal=text)
    tx.run(delete(sources).where(sources.c.skill_id == skill_id, sources.c.proposed))
    cite(tx, skill_id, messages, proposed=True)


def proposal_for(skill: Skill, row: Row) -> Content | None:
    """An improvement lapses once the text that it improves has changed."""
    if row is None or not row.proposal:
        return None
    fields, content = parse(row.proposal, "The proposal")
    return content if fields["improves"] == skill.content.digest else None


def _same_file(skill: Skill) -> bool:
    try:
        info = skill.found.file.stat()
    except OSError:
        return False
    return skill.found.stamp[:3] == (info.st_ino, info.st_size, info.st_mtime_ns)


def _write(file: Path, one: Edit) -> None:
    try:
        if one.after is None:
            file.unlink(missing_ok=True)
        else:
            write_text(file, one.after)
    except OSError as error:
        raise TagmateError(f"skills/{one.path} can't be written: {error.strerror}.") from None
