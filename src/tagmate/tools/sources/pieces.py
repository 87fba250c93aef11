"""Splitting a file where its structure does: at headings and definitions, else at paragraphs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MOST, LEAST = 1200, 300  # Characters. Only the first 1,000 or so count towards meaning.

_PROSE = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".txt")
_HEADING = re.compile(r"(#{1,6}|={1,6}) +(\S.*)")
_UNDERLINE = re.compile(r"([=~^-])\1{2,}\s*")
_DEFINITION = re.compile(
    r"([ \t]{0,4})(?:(?:export|default|pub|public|private|protected|static|async|abstract) ){0,4}"
    r"(?:def|class|function|func|fn|impl|struct|enum|trait|interface|module)"
    r" (?:\([^)]{0,80}\) )?([\w.]+)"
)


class Piece(NamedTuple):
    line: int
    heading: str  # Such as "Leave > Parental", or "Session > close".
    text: str


def split(path: str, text: str) -> list[Piece]:
    """Every character but blank space is in exactly one piece."""
    lines = text.split("\n")
    prose = path.lower().endswith(_PROSE)
    starts = {0: ""} | dict(_trails(_headings(lines) if prose else _definitions(lines)))
    pieces: list[Piece] = []
    for (start, heading), end in zip(starts.items(), [*list(starts)[1:], len(lines)], strict=True):
        for line, part in _fitted("\n".join(lines[start:end]), start + 1):
            last = pieces[-1] if pieces else None
            # A short function joins the next, but of prose only a bare heading does.
            short = last and len(last.text) < LEAST and not (prose and "\n" in last.text.strip())
            if last and short and len(last.text) + len(part) < MOST:
                gap = "\n" * (line - last.line - last.text.count("\n"))
                pieces[-1] = Piece(last.line, last.heading or heading, last.text + gap + part)
            else:
                pieces.append(Piece(line, heading, part))
    return [piece for piece in pieces if piece.text.strip()]


def _headings(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    fenced = False
    for number, line in enumerate(lines):
        if line.startswith("```"):
            fenced = not fenced
        elif fenced:
            continue
        elif found := _HEADING.fullmatch(line):
            yield number, len(found[1]), found[2]
        elif number and _UNDERLINE.fullmatch(line) and lines[number - 1][:1].isalnum():
            yield number - 1, "=-~^".index(line[0]) + 1, lines[number - 1]


def _definitions(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    for number, line in enumerate(lines):
        if found := _DEFINITION.match(line):
            while number and lines[number - 1].lstrip().startswith(("@", "#", "//", "/*", "*")):
                number -= 1  # Its decorators and comments go with it.
            yield number, len(found[1]), found[2]


def _trails(marks: Iterator[tuple[int, int, str]]) -> Iterator[tuple[int, str]]:
    trail: list[tuple[int, str]] = []
    for number, level, name in marks:
        trail = [*(above for above in trail if above[0] < level), (level, name.strip()[:60])]
        yield number, " > ".join(name for _, name in trail)


def _fitted(text: str, line: int) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(text):
        end = start + MOST
        if end < len(text):
            cuts = (text.rfind(gap, start + LEAST, end) + len(gap) for gap in ("\n\n", "\n", " "))
            end = next((cut for cut in cuts if cut > start + LEAST), end)
        yield line, text[start:end]
        line += text.count("\n", start, end)
        start = end
