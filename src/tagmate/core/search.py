"""What is searched, and what a search finds."""

from dataclasses import dataclass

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
    similarity: float | None = None  # Cosine with the query; None if found by words alone.
