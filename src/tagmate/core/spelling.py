"""Commands as people type them and as chat apps then format them, and names in their replies."""

import re

_MARKS = "`*_~\"'“”‘’\u200b"
MARK = f"[{_MARKS}]{{0,6}}"
GAP = rf"{MARK}:?[\s\u200b]{{1,8}}{MARK}"
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")


def phrase(*words: str) -> str:
    """A pattern for these patterns in a row, whatever is bold, quoted or code."""
    return rf"{MARK}\s?{GAP.join(f'(?:{word})' for word in words)}[.!?]?\s?{MARK}"


def nearly(*words: str) -> str:
    """A pattern for any of the words, with at most one slip of the finger."""
    slips = [rf"{w[:n]}\w{{0,2}}{w[n + 1 :]}" for w in words for n in range(1, len(w))]
    swaps = [w[:n] + w[n + 1] + w[n] + w[n + 2 :] for w in words for n in range(len(w) - 1)]
    return "|".join(slips + swaps)


def bare(argument: str) -> str:
    """Without formatting, the link that a chat app made of it, or a sentence's full stop."""
    return _LINK.sub(r"\1", argument).lstrip(f"{_MARKS}<").rstrip(f"{_MARKS}>.,!?")


def code(*names: str) -> str:
    return ", ".join(f"`{name.replace('`', '')[:200]}`" for name in names)


def shortened(text: str, most: int | None) -> str:
    """On one line of at most so many characters, for a command's reply."""
    line = " ".join(text.split())
    return f"{line[: most - 1].rstrip()}…" if most and len(line) > most else line
