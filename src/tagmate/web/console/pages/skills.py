"""A channel's skills: what each says, how it changed, and what waits for review."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Request, Response
from pydantic import Field

from tagmate.skills import changes
from tagmate.skills.changes import Entry
from tagmate.web.console.desk import Body, Desk, Done
from tagmate.web.console.gates import MemberScope, SignedIn
from tagmate.web.console.tabs import CHANNEL, tab

router = Desk("Skills")

SKILL = f"{CHANNEL}/skills/{{name}}"


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    status: str
    reason: str
    origin: Literal["shared", "learned", "written"]
    uses: int
    failed: int
    used_at: float
    waiting: str | None  # The digest of the text that approving would put to use.


@dataclass(frozen=True, slots=True)
class Skills:
    skills: list[Skill]
    problems: list[str]


@dataclass(frozen=True, slots=True)
class SkillVersion:
    action: str
    actor: str
    at: float
    diff: str


@dataclass(frozen=True, slots=True)
class SkillDetail:
    skill: Skill
    body: str
    improvement: str  # A diff, if one waits for approval.
    history: list[SkillVersion]


class Review(Body):
    seen: str = Field(min_length=1, description="The skill's `waiting`, as it was read.")


@router.reading(f"{CHANNEL}/skills")
async def list_skills(viewer: SignedIn, scope: MemberScope) -> Skills:
    await viewer.open(scope)
    entries, problems = await changes.list_skills(scope)
    return Skills(list(map(_skill, entries)), problems)


@router.reading(SKILL)
async def show_skill(viewer: SignedIn, scope: MemberScope, name: str) -> SkillDetail:
    await viewer.open(scope)
    entry, versions = await changes.get_skill(scope, name), await changes.history(scope, name)
    history = [SkillVersion(v.action, v.actor, v.at, v.diff) for v in versions]
    return SkillDetail(_skill(entry), entry.skill.content.body, entry.improvement, history)


@router.page(f"{CHANNEL}/skills")
async def skills_tab(
    request: Request, scope: MemberScope, found: Annotated[Skills, Depends(list_skills)]
) -> Response:
    deleted = await changes.deleted(scope, {skill.name for skill in found.skills})
    return await tab(request, scope, "skills", found=found, deleted=deleted)


@router.page(SKILL)
async def skill_tab(
    request: Request, scope: MemberScope, found: Annotated[SkillDetail, Depends(show_skill)]
) -> Response:
    return await tab(request, scope, "skills_one", found=found)


@router.action(f"{SKILL}/approve")
async def approve_skill(scope: MemberScope, name: str, body: Review) -> Done:
    return Done(await changes.approve(scope, name, body.seen))


@router.action(f"{SKILL}/{{change}}", to=f"{CHANNEL}/skills")
async def change_skill(
    scope: MemberScope, name: str, change: Literal["reject", "archive", "restore", "undo", "delete"]
) -> Done:
    work = changes.delete_skill if change == "delete" else getattr(changes, change)
    said: str = await work(scope, name)
    return Done(said.partition(" `skills ")[0])  # The rest names a chat command.


def _skill(entry: Entry) -> Skill:
    skill, waiting = entry.skill, entry.waiting
    return Skill(
        *(skill.name, skill.content.description, entry.status, skill.reason),
        origin="shared" if skill.shared else "learned" if skill.ages else "written",
        uses=entry.uses,
        failed=entry.failed,
        used_at=entry.used_at,
        waiting=waiting.digest if waiting else None,
    )
