"""What the person sees. The answer alone goes to standard output."""

import sys

from tagmate.cli.common import printable
from tagmate.cli.terminal.line import Frame
from tagmate.core.chat import MENTION


class Screen:
    def __init__(self) -> None:
        # Nothing can be taken back from a pipe, so only a terminal is shown drafts.
        self._live = sys.stdout.isatty()
        self._written = ""  # Of the text that is growing.
        self._mid_line = False
        self._told: set[tuple[str, ...]] = set()

    def draft(self, post: Frame) -> None:
        """Steps go after text that is under way, and before new text, so as to split neither."""
        text = _plain(post["text"]).rstrip() if self._live else ""
        if self._written and text.startswith(self._written):
            self._write(text)
        for step in post["steps"]:
            failed = " (failed)" * (step["status"] == "failed")
            self._once(f"· {step['title']}{failed}", post["id"], step["id"])
        if text:
            self._write(text)

    def answer(self, post: Frame) -> None:
        self._told.add((post["text"], post["id"]))  # It comes again when its buttons go.
        self._write(_plain(post["text"]))
        self.end_text()
        self.note(post["footer"])

    def notice(self, post: Frame) -> None:
        self._once(post["text"], post["id"])

    def note(self, text: str) -> None:
        if text:
            self._end_line()
            text = _plain(text)
            print(f"\x1b[2m{text}\x1b[0m" if sys.stderr.isatty() else text, file=sys.stderr)

    def end_text(self) -> None:
        self._end_line()
        self._written = ""

    def _once(self, text: str, *where: str) -> None:
        if (text, *where) not in self._told:
            self._told.add((text, *where))
            self.note(text)

    def _write(self, text: str) -> None:
        if not text.startswith(self._written):
            self.end_text()
        if new := text[len(self._written) :]:
            print(new, end="", flush=True)
            self._written, self._mid_line = text, not new.endswith("\n")

    def _end_line(self) -> None:
        if self._mid_line:
            print(flush=True)
            self._mid_line = False


def _plain(text: str) -> str:
    return printable(MENTION.sub(lambda found: f"@{found[2] or found[1]}", text))
