"""Which skills are meant by a request, and which are like one another."""

import time
from collections.abc import Iterable

from tagmate.core.chat import MENTION
from tagmate.recall import Document, document_keys, put_document, remove_document
from tagmate.recall.terms import terms
from tagmate.runtime.context import Scope
from tagmate.skills.shelf import Shelf, Skill
from tagmate.store.database import Tx
from tagmate.store.timers import Timer, set_timer

KIND = "skill"
DAY = 86400
PERIODS = {"age_skills": DAY, "curate_skills": 7 * DAY}

_CANDIDATES = 12
# Cosines, on the default embedder's scale: the least for a match, and how far behind the best.
_CLOSE, _BEHIND = 0.3, 0.1


def register_shelf(tx: Tx, channel_id: int, shelf: Shelf) -> None:
    """Make the search follow the files, and see that their upkeep is due."""
    for key in set(document_keys(tx, channel_id, KIND)) - set(shelf.skills):
        remove_document(tx, channel_id, KIND, key)
    for name, skill in shelf.skills.items():
        put_document(tx, channel_id, Document(KIND, name, skill.content.purpose, _title(name)))
    if any(skill.ages for skill in shelf.skills.values()):
        for job, period in PERIODS.items():
            set_timer(tx, Timer(job, channel_id, "", time.time() + period), replace=False)


async def nearest(scope: Scope, among: Iterable[Skill], text: str) -> list[tuple[Skill, bool]]:
    """Best first, each with whether it is close enough to be about the same job."""
    skills = {skill.name: skill for skill in among}
    text = MENTION.sub(" ", text[:2000])
    if not skills or not text.strip():
        return []
    hits = await scope.services.search.rank(scope.channel_id, KIND, text, _CANDIDATES)
    wanted = set(terms(text))
    best = max((hit.similarity or 0 for hit in hits if hit.key in skills), default=0)
    close = max(_CLOSE, best - _BEHIND)
    return [
        (skill, (hit.similarity or 0) >= close or _shares_words(skill, wanted))
        for hit in hits
        if (skill := skills.get(hit.key))
    ]


async def matching(scope: Scope, among: Iterable[Skill], text: str) -> list[Skill]:
    return [skill for skill, close in await nearest(scope, among, text) if close]


def card(name: str, purpose: str) -> str:
    return f"{_title(name)} {purpose}"


def _shares_words(skill: Skill, wanted: set[str]) -> bool:
    """One word in common is chance, unless it is the whole name. A long request needs more."""
    name = set(terms(_title(skill.name)))
    shared = wanted & (name | set(terms(skill.content.purpose)))
    return (bool(name) and name <= wanted) or len(shared) >= max(2, min(len(wanted) * 0.25, 8))


def _title(name: str) -> str:
    return name.replace("-", " ")
