"""Whose words a fact is made of. The code decides this, since a model can be talked round."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tagmate.core.chat import Role
from tagmate.recall.terms import terms
from tagmate.store.messages import Line

_LONGEST = 20_000


def own_words(line: Line) -> str:
    """What a member wrote, without what they quoted or forwarded."""
    if line.author_role < Role.MEMBER:
        return ""
    return "\n".join(part for part in line.text.splitlines() if not part.startswith(">"))


def words_of(text: str) -> set[str]:
    return set(terms(text[:_LONGEST]))


@dataclass(slots=True)
class Voices:
    members: set[str] = field(default_factory=set)
    outside: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, lines: Iterable[Line]) -> "Voices":
        voices = cls()
        for line in lines:
            if line.author_role != Role.SELF:
                own = words_of(own_words(line))
                voices.outside |= words_of(line.text) - own
                voices.members |= own
                if own:
                    voices.members |= words_of(line.author_name)
        return voices

    def borrows(self, text: str, known: str = "") -> bool:
        """Whether it has words that only outsiders used. A single one may be chance."""
        return len((words_of(text) & self.outside) - self.members - words_of(known)) >= 2


def likely_sources(text: str, lines: Iterable[Line]) -> list[int]:
    """The messages that a fact most takes after."""
    words = words_of(text)
    shared = {line.id: len(words & words_of(line.text)) for line in lines}
    enough = max(max(shared.values(), default=0) * 0.75, len(words) / 3, 1)
    return [id_ for id_, count in shared.items() if count >= enough][-5:]
