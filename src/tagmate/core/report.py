"""What an import did, and what it could not."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Report:
    channels: set[int] = field(default_factory=set)
    added: int = 0
    edited: int = 0
    deleted: int = 0
    known: int = 0  # Already stored, or deleted since.
    files: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # Any of these fails the command.

    def note(self, text: str) -> None:
        self.notes[text] = None

    def summary(self) -> str:
        things = _count(self.added, "new message")
        if self.files:
            things += f" and {_count(self.files, 'file')}"
        others = {"edited": self.edited, "deleted": self.deleted, "already known": self.known}
        rest = "".join(f", {number:,} {what}" for what, number in others.items() if number)
        return f"Imported {things} in {_count(len(self.channels), 'channel')}{rest}."


def _count(number: int, what: str) -> str:
    return f"{number:,} {what}{'' if number == 1 else 's'}"
