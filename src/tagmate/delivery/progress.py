"""What a run has to show so far. It lives in memory only: losing it loses nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tagmate.core.platform import Button, Step

_STEPS_SHOWN = 6
_TITLE = 120


@dataclass(slots=True)
class Activity:
    """Neighbouring calls of one kind, shown as one step."""

    label: str
    detail: str = ""
    calls: int = 0
    running: int = 0
    failed: bool = False

    def end(self, failed: bool) -> None:
        self.running -= 1
        self.failed = failed


@dataclass(slots=True)
class Progress:
    reader_id: str
    stop: Button
    expected: bool  # Somebody is waiting for an answer, so say "working" even with no news.
    people: Mapping[str, str] = field(default_factory=dict)
    take: int = 0  # Counts the model's attempts at the text; each replaces the last.
    _pieces: list[str] = field(default_factory=list)
    _stale: bool = False
    _activities: list[Activity] = field(default_factory=list)

    @property
    def text(self) -> str:
        self._pieces[:] = ["".join(self._pieces)]
        return self._pieces[0]

    @property
    def growing(self) -> bool:
        return not self._stale

    def write(self, text: str) -> None:
        if text and self._stale:
            self._pieces, self._stale, self.take = [], False, self.take + 1
        self._pieces.append(text)

    def end_text(self) -> None:
        """The text stays in view until new text replaces it."""
        self._stale = True

    def begin(self, label: str, detail: str = "") -> Activity:
        if not self._activities or self._activities[-1].label != label:
            self._activities.append(Activity(label))
        activity = self._activities[-1]
        activity.detail = detail
        activity.calls += 1
        activity.running += 1
        return activity

    @property
    def steps(self) -> tuple[Step, ...]:
        first = max(len(self._activities) - _STEPS_SHOWN, 0)
        return tuple(_step(n, a) for n, a in enumerate(self._activities[first:], first))


def _step(number: int, activity: Activity) -> Step:
    title = activity.label
    if activity.calls > 1:
        title += f" ×{activity.calls}"
    elif activity.detail:
        title += f": {activity.detail}"
    title = " ".join(title.split())
    title = title if len(title) <= _TITLE else title[: _TITLE - 1] + "…"
    if activity.running:
        return Step(str(number), title, "running")
    return Step(str(number), title, "failed" if activity.failed else "done")
