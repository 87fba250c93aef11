"""Telling an answer from a remark while it is still being written.

Most models' streams tell them apart only at their end, so the agent is asked to mark its answer.
One that doesn't loses nothing but streaming.
"""

MARK = "[[answer]]"


def unmarked(text: str) -> str:
    before, mark, after = text.partition(MARK)
    return before + after.lstrip() if mark else text


class Draft:
    """One message, as it arrives."""

    def __init__(self) -> None:
        self._held, self._open = "", False

    def take(self, piece: str, *, sure: bool) -> str:
        """What people may now be shown."""
        if self._open or not piece:
            return piece
        self._held = (self._held + piece).lstrip()
        undecided = MARK.startswith(self._held) or self._held.rstrip() == MARK
        if undecided or not (sure or self._held.startswith(MARK)):
            self._held = self._held[: len(MARK) + 1]
            return ""
        self._open = True
        return unmarked(self._held)
