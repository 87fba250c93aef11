"""What people can see and do. Each function authorises, and each change writes and audits."""

import asyncio
import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select, update

from tagmate.core.chat import Role
from tagmate.core.errors import Changed, TagmateError
from tagmate.recall import remove_document
from tagmate.runtime.context import Scope
from tagmate.skills import ledger, matching
from tagmate.skills.ledger import Edit
from tagmate.skills.shelf import Shelf, Skill, name_of, shelf_of
from tagmate.skills.tables import skills, sources, versions
from tagmate.skills.text import Content, parse
from tagmate.skills.using import DEMOTED_AFTER
from tagmate.store.database import Row, Tx

_v = versions.c
_NEVER_APPROVED = "never approved"
_NAMED = select(versions, skills.c.name).join(skills).order_by(_v.id.desc())


@dataclass(frozen=True, slots=True)
class Entry:
    """A skill, and how it has fared in this channel."""

    skill: Skill
    uses: int = 0
    worked: int = 0
    failed: int = 0
    used_at: float = 0
    demoted: bool = False
    proposal: Content | None = None

    @property
    def status(self) -> str:
        return "demoted" if self.demoted and self.skill.live else self.skill.status

    @property
    def waiting(self) -> Content | None:
        """The text that approving would put to use."""
        return self.proposal or (self.skill.content if self.skill.status == "draft" else None)

    @property
    def improvement(self) -> str:
        """What the proposal would change, as a diff."""
        if not self.proposal:
            return ""
        return diff(*(f"{c.description}\n\n{c.body}" for c in (self.skill.content, self.proposal)))


@dataclass(frozen=True, slots=True)
class Version:
    action: str
    actor: str
    at: float
    before: str | None  # None where there was no file.
    after: str | None

    @property
    def diff(self) -> str:
        return diff(self.before or "", self.after or "")


def diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    return "\n".join(list(lines)[2:])


async def list_skills(scope: Scope) -> tuple[list[Entry], list[str]]:
    """The skills, and why each broken file can't be used."""
    shelf = await _shelf(scope, "see skills")
    rows = await scope.db.read(ledger.rows_in, scope.channel_id)
    entries = [_entry(skill, rows.get(name)) for name, skill in shelf.skills.items()]
    return entries, list(shelf.problems.values())


async def get_skill(scope: Scope, name: str) -> Entry:
    skill = (await _shelf(scope, "see skills")).get(name)
    return _entry(skill, (await scope.db.read(ledger.rows_in, scope.channel_id)).get(skill.name))


async def history(scope: Scope, name: str) -> list[Version]:
    """Newest first. Edits made by hand show only as the next change's `before`."""
    scope.require(Role.MEMBER, "see skills")
    rows = await scope.db.read(_versions, scope.channel_id, name_of(name))
    return [Version(row.action, row.actor, row.at, row.before, row.after) for row in rows]


async def deleted(scope: Scope, present: Collection[str]) -> list[str]:
    """The names of those that `undo` can bring back."""
    scope.require(Role.MEMBER, "see skills")
    gone = skills.c.channel_id == scope.channel_id, _v.action == "deleted", _v.undoable
    names = select(skills.c.name).join(versions).where(*gone).distinct().order_by(skills.c.name)
    return [row.name for row in await scope.db.read(Tx.all, names) if row.name not in present]


async def approve(scope: Scope, name: str, seen: str = "") -> str:
    """Put a draft or a waiting improvement to use. `seen` is the digest of the reviewed text."""
    skill = await _own(scope, name, "approve a skill")
    actor = scope.person.id

    def work(tx: Tx) -> None:
        row = ledger.row_of(tx, scope.channel_id, skill.name)
        entry = _entry(skill, row)
        if entry.waiting is None:
            raise TagmateError(f"Nothing about `{skill.name}` waits for approval.")
        if seen and seen.lower() != entry.waiting.digest:
            raise Changed(f"`{skill.name}` has changed since you read it. Read it again.")
        # A person's skill stays theirs, even with a step from Tagmate in it.
        stamp = {"digest": entry.waiting.digest} if skill.learned else {}
        if entry.proposal:
            ledger.cite(tx, row.id, ledger.sources_of(tx, row.id, proposed=True))
        ledger.set_proposal(tx, row.id, None)
        ledger.start_afresh(tx, row.id)
        change = ledger.edit(skill, entry.proposal, status="active", reason="", **stamp)
        ledger.commit(tx, scope, actor, "approved", change)

    await scope.db.write(work)
    return f"Approved `{skill.name}`. It is in use from now on."


async def reject(scope: Scope, name: str) -> str:
    """Drop a waiting improvement, or archive a draft."""
    skill = await _own(scope, name, "reject a skill")
    if await scope.db.write(_drop_proposal, scope, scope.person.id, skill):
        return f"Dropped the improvement. `{skill.name}` stays as it was."
    if skill.status != "draft":
        raise TagmateError(f"Nothing about `{skill.name}` waits for approval.")
    return await archive(scope, name)


async def archive(scope: Scope, name: str) -> str:
    skill = await _own(scope, name, "archive a skill")
    if skill.usable or skill.status == "draft":
        reason = _NEVER_APPROVED if skill.status == "draft" else ""
        await _set(scope, skill, "archived", status="archived", reason=reason)
    return f"Archived `{skill.name}`. `skills restore {skill.name}` brings it back."


async def restore(scope: Scope, name: str) -> str:
    """Bring back a skill that is archived, stale or demoted. It is no way round approval."""
    skill = (await _shelf(scope, "restore a skill")).get(name)
    if skill.status == "active":
        await scope.db.write(_pardon, scope, scope.person.id, skill.name)
        return f"`{skill.name}` is in use."
    _require_own(skill)
    if skill.status == "draft" or skill.reason == _NEVER_APPROVED:
        if skill.status != "draft":
            await _set(scope, skill, "restored", status="draft", reason="")
        return f"`{skill.name}` is a draft. `skills approve {skill.name}` puts it to use."
    await _set(scope, skill, "restored", status="active", reason="")
    return f"Restored `{skill.name}`."


async def delete_skill(scope: Scope, name: str) -> str:
    """Remove its file. Bundled files stay, and so does a copy for `undo`."""
    skill = await _own(scope, name, "delete a skill")
    actor, erased = scope.person.id, skill.reason == ledger.SOURCE_GONE

    def work(tx: Tx) -> None:
        row = ledger.row_of(tx, scope.channel_id, skill.name)
        ledger.set_proposal(tx, row.id, None)
        remove_document(tx, scope.channel_id, matching.KIND, skill.name)
        removal = Edit(skill.name, skill.found.path, ledger.edit(skill).before, None)
        ledger.commit(tx, scope, actor, "deleted", removal)
        if erased:
            tx.run(delete(versions).where(_v.skill_id == row.id))
            tx.run(delete(sources).where(sources.c.skill_id == row.id))

    await scope.db.write(work)
    if erased:
        return f"Deleted `{skill.name}` for good."
    return f"Deleted `{skill.name}`. `skills undo {skill.name}` brings it back."


async def undo(scope: Scope, name: str) -> str:
    """Take back the latest change that has not been taken back; for a merge, in both skills."""
    shelf, name, actor = await _shelf(scope, "undo a change"), name_of(name), scope.person.id

    def work(tx: Tx) -> str:
        last = next((row for row in _versions(tx, scope.channel_id, name) if row.undoable), None)
        if last is None:
            raise TagmateError(f"There is no change to `{name}` that I can undo.")
        rows = tx.all(
            _NAMED.where(skills.c.channel_id == scope.channel_id, _v.change == last.change)
        )
        tx.run(update(versions).where(_v.id.in_([row.id for row in rows])).values(undoable=False))
        edits = [_reversal(shelf, row) for row in rows]
        for row in rows:  # Marked as seen, or the curator would only do it again.
            digest = parse(row.before, name)[1].digest if row.before else ""
            ledger.start_afresh(tx, row.skill_id, curated=digest)
        ledger.commit(tx, scope, actor, "undone", *edits, undoable=False)
        return f"Undid the last change to `{name}` ({last.action})."

    return await scope.db.write(work)


def _versions(tx: Tx, channel_id: int, name: str) -> Sequence[Row]:
    return tx.all(_NAMED.where(skills.c.channel_id == channel_id, skills.c.name == name))


def _reversal(shelf: Shelf, row: Row) -> Edit:
    skill = shelf.skills.get(row.name)
    if row.after is None and (skill is None or skill.shared):
        return Edit(row.name, row.path, None, row.before)
    after = parse(row.after, row.name)[1] if row.after else None
    if skill is None or skill.shared or not after or skill.content.digest != after.digest:
        raise Changed(f"`{row.name}` was edited since, and undoing would lose that edit.")
    if row.before is None:
        return Edit(row.name, skill.found.path, ledger.edit(skill).before, None)
    fields, before = parse(row.before, row.name)
    old = {name: fields.get(name, "") for name in ("status", "reason", "digest")}
    return ledger.edit(skill, None if before.digest == after.digest else before, **old)


def _entry(skill: Skill, row: Row) -> Entry:
    brought = skill.fields.get("uses", "")
    earlier = int(brought) if brought.isdecimal() and len(brought) < 10 else 0
    if row is None:
        return Entry(skill, earlier, used_at=skill.time("last_used"))
    used_at = max(row.used_at, skill.time("last_used"))
    standing = row.streak >= DEMOTED_AFTER, ledger.proposal_for(skill, row)
    return Entry(skill, earlier + row.uses, row.worked, row.failed, used_at, *standing)


async def _shelf(scope: Scope, doing: str) -> Shelf:
    scope.require(Role.MEMBER, doing)
    return await asyncio.to_thread(shelf_of, scope.services, scope.channel.folder)


async def _own(scope: Scope, name: str, doing: str) -> Skill:
    return _require_own((await _shelf(scope, doing)).get(name))


def _require_own(skill: Skill) -> Skill:
    if skill.shared:
        raise TagmateError(
            f"`{skill.name}` is shared by all channels, so only its file can change it: "
            f"{skill.found.label}."
        )
    return skill


async def _set(scope: Scope, skill: Skill, action: str, **fields: str) -> None:
    actor = scope.person.id

    def work(tx: Tx) -> None:
        ledger.start_afresh(tx, ledger.row_of(tx, scope.channel_id, skill.name).id)
        ledger.commit(tx, scope, actor, action, ledger.edit(skill, **fields))

    await scope.db.write(work)


def _pardon(tx: Tx, scope: Scope, actor: str, name: str) -> None:
    row = ledger.row_of(tx, scope.channel_id, name)
    if row.streak >= DEMOTED_AFTER:
        ledger.start_afresh(tx, row.id)
        ledger.record(tx, scope, actor, "restored", name)


def _drop_proposal(tx: Tx, scope: Scope, actor: str, skill: Skill) -> bool:
    row = ledger.row_of(tx, scope.channel_id, skill.name)
    if not ledger.proposal_for(skill, row):
        return False
    ledger.set_proposal(tx, row.id, None)
    ledger.record(tx, scope, actor, "rejected", skill.name)
    return True
