"""Markdown tables, for platforms that would show them as rows of pipes."""

import re
import unicodedata
from collections.abc import Sequence

from tagmate.core.chat import MENTION
from tagmate.delivery.split import parser

WIDEST = 60  # A wider code block wraps, and then nothing lines up.
_RULE = re.compile(r"-[ :]*+\||\|[ :]*+-")
_EMPHASIS = re.compile(r"(?<![\w*])\*\*(?=\S)([^*]{1,200})\*\*(?!\w)|`([^`]{1,200})`")
_PIPE = re.compile(r"(?<!\\)\|")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)


def without_tables(markdown: str) -> str:
    """Each table as an aligned code block or, if it is wide or has links, as a list of its rows."""
    if "|" not in markdown or not _RULE.search(markdown):
        return markdown
    lines = re.split(r"\r\n?|\n", markdown)
    out: list[str] = []
    done = 0
    for start, end, rows in _tables(markdown, lines):
        margin = re.match(r"[ \t>]*", lines[start + 1])
        opening = re.match(r"[ \t>]*(?:(?:[-*+]|[0-9]+[.)]) +(?=\|))?", lines[start])
        first, *rest = _aligned(rows) or _listed(rows)
        out += [*lines[done:start], f"{opening[0] if opening else ''}{first}"]
        out += [f"{margin[0] if margin else ''}{line}" for line in rest]
        done = end
    return "\n".join(out + lines[done:])


def _tables(markdown: str, lines: Sequence[str]) -> list[tuple[int, int, list[list[str]]]]:
    """Each one's first line, the line after its last, and its cells."""
    tables: list[tuple[int, int, list[list[str]]]] = []
    previous, line = "", 0
    for token in parser().parse(markdown):
        if token.type == "table_open" and token.map:
            tables.append((token.map[0], token.map[1], []))
        elif token.type == "tr_open":
            tables[-1][2].append([])
            line = token.map[0] if token.map else 0
        elif token.type == "tr_close" and len(tables[-1][2]) > 1:
            row = tables[-1][2][-1]
            row[-1] = _with_surplus(row, lines[line])
        elif previous in ("th_open", "td_open"):
            tables[-1][2][-1].append(_BREAK.sub("; ", token.content).strip())
        previous = token.type
    return tables


def _with_surplus(row: Sequence[str], line: str) -> str:
    """The last cell. A bare pipe, as in `a | b`, makes too many, and the parser drops the rest."""
    cells = _PIPE.split(line.lstrip(" \t>").removeprefix("|"))
    return " | ".join([row[-1], *filter(None, map(str.strip, cells[len(row) :]))])


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in visible)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str] | None:
    text = " ".join(cell for row in rows for cell in row)
    if "](" in text or "```" in text or MENTION.search(text):  # None of these works in code.
        return None
    plain = [[_EMPHASIS.sub(lambda m: m[1] or m[2], cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*plain, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) > WIDEST:
        return None
    plain.insert(1, ["-" * width for width in widths])
    padded = (
        (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        for row in plain
    )
    return ["```", *("  ".join(row).rstrip() for row in padded), "```"]


def _listed(rows: Sequence[Sequence[str]]) -> list[str]:
    heads, *body = rows
    lines = []
    for row in body:
        cells = [f"{h}: {c}" if h else c for h, c in zip(heads, row, strict=True) if c]
        lines += [f"{'  ' * bool(n)}- {cell}" for n, cell in enumerate(cells)]
    return lines or [", ".join(heads)]
