"""What is searched, and what a search finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

MESSAGE = "message"


@dataclass(frozen=True, slots=True)
class Document:
    """Searchable text that is not a message. Its key is unique within its channel and kind."""

    kind: str  # Such as "fact", "skill" or "source".
    key: str
    text: str
    title: str = ""  # Searched too, and shown as the hit's label.
    at: float = 0


@dataclass(frozen=True, slots=True)
class Hit:
    kind: str
    key: str  # A document's key, or the platform's id of a message.
    text: str
    title: str  # A document's title, or a message's speaker.
    at: float
    score: float  # Comparable within one search only.
    message_id: int | None = None
    thread: str = ""
    coverage: float = 0  # The share of the query's words that it has; rare words count more.
    similarity: float | None = None  # From about 0 (unrelated) to 1; None by words alone.


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Vectors made under one name can be compared. A new name re-indexes."""

    async def passages(self, texts: Sequence[str]) -> Any:
        """A numpy array with a row for each text. Raises TagmateError."""

    async def query(self, text: str) -> Any:
        """One vector, or None for a text that the model can't read. Raises TagmateError."""

    @property
    def instant(self) -> bool:
        """Whether `query` would answer within milliseconds."""

    @property
    def floor(self) -> float:
        """The cosine that it gives unrelated texts, as far as is known."""

    def wake(self) -> bool:
        """Start loading, if it must. Returns whether it can be asked now."""
