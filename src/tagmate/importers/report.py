"""What an import did, and what it could not."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Report:
    channels: set[int] = field(default_factory=set)
    added: int = 0
    edited: int = 0
    known: int = 0  # Already stored, or deleted since.
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # Any of these fails the command.

    def summary(self) -> str:
        counts = [f"{_count(self.added, 'new message')} in {_count(len(self.channels), 'channel')}"]
        if self.edited:
            counts.append(f"{self.edited:,} edited since the last import")
        if self.known:
            counts.append(f"{self.known:,} already known")
        return f"Imported {', '.join(counts)}."


def _count(number: int, what: str) -> str:
    return f"{number:,} {what}{'' if number == 1 else 's'}"
