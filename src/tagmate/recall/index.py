"""What passes between the index and the ranking."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tagmate.store.database import Row

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]
else:
    Array = Any  # numpy loads with the first search.

REPLY, QUESTION, TO_TEAMMATE = 1, 2, 4
# A candidate's context has a column for each of these, and then for REACH more on either side.
SELF, BEFORE, AFTER, TWO_BEFORE, TWO_AFTER, ROOT = range(6)
REACH = 6


class Entry(NamedTuple):
    origin: int  # A message's id, or minus a document's.
    text: str
    at: float
    thread: str = ""
    speaker: str = ""
    name: str = ""
    flags: int = 0


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    terms: Sequence[str]  # Without repeats, in the text's order.
    spans: Sequence[tuple[float, float]]  # The times that it speaks of.
    kinds: frozenset[str]
    limit: int
    without: Collection[int] = ()  # Ids of messages that must not be hits.
    vector: Array | None = None  # Of length 1.
    model: str = ""  # Only this model's vectors may be compared with it.


@dataclass(frozen=True, slots=True)
class Candidates:
    """A hundred or two entries worth ranking. Arrays are [candidate, context] unless noted."""

    rows: Sequence[Row]  # As `queue.TEXTS` gives them.
    searched: int  # How many entries there are of these kinds.
    terms: Sequence[str]  # The query's terms that any of them holds.
    counts: Array  # [term]: how many hold it.
    names: Collection[str]  # The query's terms that say who spoke.
    holds: Array  # [term, candidate, context]
    present: Array  # Whether there is such a neighbour.
    spoke: Array  # 2 for the first speaker named, 1 for another.
    size: Array  # In terms.
    flags: Array
    similarity: Array  # [candidate, SELF to ROOT]: cosine, or NaN with no vector.
