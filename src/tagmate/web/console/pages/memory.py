"""A channel's facts: with their sources, their history and those that wait for review."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from pydantic import Field

from tagmate.core.chat import Place
from tagmate.memory import changes, rows
from tagmate.web.console.desk import LARGEST, Body, Desk, Done, Number
from tagmate.web.console.gates import MemberScope, SignedIn
from tagmate.web.console.tabs import CHANNEL, tab

router = Desk("Memory")

_PAGE = 50


@dataclass(frozen=True, slots=True)
class Fact:
    id: int
    version: int
    state: str
    topic: str
    text: str
    workspace_wide: bool
    action: str
    via: str
    author_name: str
    at: float


@dataclass(frozen=True, slots=True)
class Proposal:
    fact: Fact  # With no text, it would forget what it replaces.
    replaces: Fact | None


@dataclass(frozen=True, slots=True)
class Memory:
    facts: list[Fact]
    waiting: list[Proposal]
    problem: str


@dataclass(frozen=True, slots=True)
class Said:
    author_name: str
    text: str
    at: float
    link: str | None


@dataclass(frozen=True, slots=True)
class FactVersion:
    fact: Fact
    sources: list[Said]


class NewFact(Body):
    text: str
    workspace: bool = Field(False, description="For every channel of this one's workspace.")


class Correction(Body):
    text: str
    seen: int | None = Field(None, description="The fact's `version`. A newer one makes it a 409.")


class Verdict(Body):
    approve: bool


@router.reading(f"{CHANNEL}/facts")
async def list_facts(
    viewer: SignedIn,
    scope: MemberScope,
    q: Annotated[str, Query(max_length=200, description="Words that a fact must hold.")] = "",
) -> Memory:
    """The most recently changed first."""
    await viewer.open(scope)
    found = await changes.listing(scope)
    facts = sorted(rows.holding(found.facts, q), key=lambda fact: -fact.version)
    waiting = [Proposal(_fact(new), _fact(old) if old else None) for new, old in found.waiting]
    return Memory(list(map(_fact, facts)), waiting, found.problem)


@router.reading(f"{CHANNEL}/facts/history")
async def fact_history(
    viewer: SignedIn,
    scope: MemberScope,
    fact: Annotated[int | None, Query(ge=1, le=LARGEST)] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = _PAGE,
) -> list[FactVersion]:
    """The newest first, each with the messages that it came from."""
    await viewer.open(scope)
    platform = scope.services.registry.platforms.get(scope.channel.platform)
    found = []
    for version, sources in await changes.history(scope, fact, limit):
        found.append(FactVersion(_fact(version), []))
        for said in sources:
            link = platform.link(Place(scope.channel, said.thread), said.key) if platform else None
            found[-1].sources.append(Said(said.author_name, said.text, said.at, link))
    return found


@router.page(f"{CHANNEL}/memory")
async def memory_tab(
    request: Request,
    scope: MemberScope,
    found: Annotated[Memory, Depends(list_facts)],
    skip: Annotated[int, Query(ge=0, le=LARGEST)] = 0,
) -> Response:
    return await tab(request, scope, "memory", found=found, skip=skip, size=_PAGE)


@router.page(f"{CHANNEL}/memory/history")
async def history_tab(
    request: Request, scope: MemberScope, found: Annotated[list[FactVersion], Depends(fact_history)]
) -> Response:
    return await tab(request, scope, "memory_history", found=found)


@router.action(f"{CHANNEL}/facts")
async def remember(viewer: SignedIn, scope: MemberScope, body: NewFact) -> Done:
    await viewer.open(scope)  # The answer tells whether it was known.
    fact, new = await changes.remember(scope, body.text, workspace=body.workspace)
    return Done("Remembered." if new else "That was known already.", fact.id)


@router.action(f"{CHANNEL}/facts/undo")
async def undo_last(scope: MemberScope) -> Done:
    """Take back the last change to this channel's memory."""
    await changes.undo(scope)
    return Done("Undone.")


@router.action(f"{CHANNEL}/facts/{{number}}/correct")
async def correct_fact(scope: MemberScope, number: Number, body: Correction) -> Done:
    await changes.correct(scope, number, body.text.replace("\r\n", "\n"), seen=body.seen)
    return Done("Corrected.")


@router.action(f"{CHANNEL}/facts/{{number}}/forget")
async def forget_fact(scope: MemberScope, number: Number) -> Done:
    await changes.forget(scope, [number])
    return Done("Forgotten. It can be brought back from the history.")


@router.action(f"{CHANNEL}/facts/{{number}}/undo")
async def undo_fact(scope: MemberScope, number: Number) -> Done:
    await changes.undo(scope, number)
    return Done("Undone.")


@router.action(f"{CHANNEL}/facts/{{number}}/review")
async def review_fact(scope: MemberScope, number: Number, body: Verdict) -> Done:
    await changes.review(scope, [number], approve=body.approve)
    return Done("Approved." if body.approve else "Rejected.")


def _fact(fact: rows.Fact) -> Fact:
    return Fact(*(getattr(fact, name) for name in Fact.__slots__))
