"""Split Markdown into messages that each fit a platform's limit and render on their own."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

from tagmate.core.chat import MENTION
from tagmate.delivery.defuse import cut_would_ping

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MIN_LIMIT = 200

_UNCUT = re.compile(
    rf"{MENTION.pattern}"
    r"|\[[^\[\]]{0,500}+\]\((?:[^()\n]|\([^()\n]{0,200}+\)){0,2000}+\)"
    r"|<?https?://[!-~]++"
    r"|`[^`\n]{1,200}+`"
)
# Best first. A message must not open with what would then be read as a fence.
_BREAKS = (
    re.compile(r"\n"),
    re.compile(r"(?:[.!?…][\"'”’)*_]{0,3} |[。！？][」』”）]?)(?! *+(?:```|~~~))"),
    re.compile(r"(?:[ \t](?![ \t])|[，、；])(?!```|~~~)"),
)
_BLANK_LINES = re.compile(r"(?:[ \t]*+\n)*+")
_INDENT = re.compile(r" {4,40}(?! )")
_STRUCTURE = {"inline", "thead_open", "tbody_open", "tr_open", "th_open", "td_open"}


@dataclass(frozen=True, slots=True)
class _Block:
    kind: str
    level: int
    start: int
    end: int
    fence: str
    language: str


@dataclass(frozen=True, slots=True)
class _Cut:
    at: int
    close: str = ""  # Ends this message.
    reopen: str = ""  # Starts the next.


def split(markdown: str, limit: int) -> list[str]:
    """Messages of at most `limit` characters, in order. Blank text gives none."""
    if len(markdown) <= limit:
        return [markdown] if markdown.strip() else []
    if limit < MIN_LIMIT:
        raise ValueError(f"Can't split into messages of under {MIN_LIMIT} characters.")
    text = markdown.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    pieces: list[str] = []
    position, reopen = 0, ""
    while True:
        if not reopen and (blank := _BLANK_LINES.match(text, position)):
            position = blank.end()
        # Parsing only this much keeps time linear, and still shows if a block fits the next one.
        window = reopen + text[position : position + 2 * limit]
        if len(window) <= limit:
            return [piece for piece in (*pieces, window) if piece.strip()]
        cut = _choose(window, len(reopen), limit)
        head = window[: cut.at]
        pieces.append(head.removesuffix("\n") + cut.close if cut.close else head.rstrip())
        position += cut.at - len(reopen)
        reopen = cut.reopen


def split_measured(markdown: str, limit: int, measure: Callable[[str], int]) -> list[str]:
    """As `split`, for a platform that counts some characters more than once."""
    scaled = limit * len(markdown) // max(1, measure(markdown))
    pieces: list[str] = []
    for piece in split(markdown, max(scaled, MIN_LIMIT)):
        over = measure(piece) > limit and len(piece) < len(markdown)
        pieces += split_measured(piece, limit, measure) if over else [piece]
    return pieces


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt().enable("table").disable(["inline", "reference", "html_block"])


def _blocks(window: str) -> list[_Block]:
    lines = [0, *accumulate(len(line) + 1 for line in window.split("\n"))]
    return [
        _Block(
            kind=token.type.removesuffix("_open"),
            level=token.level,
            start=lines[token.map[0]],
            end=lines[token.map[1]] - 1,
            fence=token.markup,
            language="".join(token.info.split()[:1]),
        )
        for token in parser().parse(window)
        if token.map and token.type not in _STRUCTURE
    ]


def _choose(window: str, repeated: int, limit: int) -> _Cut:
    """Where the first message of `window` ends: always after its `repeated` characters."""
    blocks = _blocks(window)
    if start := _between_blocks(blocks, repeated, limit):
        listed = any(b.kind == "list_item" and b.start <= start < b.end for b in blocks)
        if listed and (indent := _INDENT.match(window, start, limit)):
            return _Cut(indent.end(), reopen=_margin(indent[0]))
        return _Cut(start)
    block = next((b for b in reversed(blocks) if b.start <= limit), None)
    cut = None
    if block and block.end > limit:
        if block.kind == "fence":
            cut = _in_code(window, block, repeated, limit)
        elif block.kind == "table":
            cut = _in_table(window, block, repeated, limit)
        elif repeated < block.start < limit - 1:
            cut = _Cut(_in_text(window, block.start, limit))
    return cut or _Cut(_in_text(window, repeated, limit))


def _between_blocks(blocks: list[_Block], repeated: int, limit: int) -> int:
    """The outermost boundary that fills half a message or saves the next block from a cut."""
    last: dict[int, tuple[int, int]] = {}
    heading: _Block | None = None  # The first of the headings just passed.
    tied = -1
    for block in blocks:
        if heading:
            tied = block.start
            if last.get(heading.level, (0, 0))[0] == heading.start:
                last[heading.level] = (heading.start, block.end)
        elif repeated < block.start <= limit and block.start != tied:
            last[block.level] = (block.start, block.end)
        heading = (heading or block) if block.kind == "heading" else None
    for _, (start, end) in sorted(last.items()):
        if start >= limit // 2 or limit < end <= start + limit:
            return start
    return 0


def _margin(indent: str) -> str:
    """Four spaces with no list above them would mean code, so bullets stand in for that list."""
    return re.sub(r" {4,}", lambda m: "- " * (len(m[0]) // 2) + " " * (len(m[0]) % 2), indent)


def _in_code(window: str, block: _Block, repeated: int, limit: int) -> _Cut | None:
    indent = re.sub(r"[^>\t]", " ", window[block.start : window.index(block.fence, block.start)])
    close = f"\n{indent}{block.fence}"
    language = block.language if len(block.language) <= 40 else ""
    opener = f"{_margin(indent)}{block.fence}{language}\n"
    if len(opener) > limit // 4:
        return None
    body = max(repeated, window.find("\n", block.start, limit) + 1 or block.start + len(opener))
    room = limit - len(close)
    if body >= room - 1:
        return _Cut(block.start) if block.start > repeated else None
    at = _after_line(window, body, room, limit - len(opener) - len(close))
    at = at or _in_text(window, body, room)
    return _Cut(at, close, opener if window[at - 1] == "\n" else opener + indent)


def _in_table(window: str, block: _Block, repeated: int, limit: int) -> _Cut | None:
    header = "".join(f"{line}\n" for line in window[block.start :].split("\n", 2)[:2])
    body = max(repeated, block.start + len(header))
    if body >= limit - 1 and block.start > repeated:
        return _Cut(block.start)
    if body >= limit - 1 or len(header) > limit * 3 // 4:
        return None
    if at := _after_line(window, body, limit, limit - len(header)):
        return _Cut(at, reopen=header)
    at = _in_text(window, body, limit)
    # The rest of a row that no message can hold goes on in its own column.
    row = window[window.rfind("\n", 0, at) + 1 : at].strip().removeprefix("|")
    cells = min(row.count("|") - row.count("\\|"), limit // 16)
    return _Cut(at, reopen=header + ("| " * (cells + 1) if row else ""))


def _after_line(window: str, start: int, end: int, longest: int) -> int:
    """The last line break in range, unless the line after it has to be cut anyway."""
    at = window.rfind("\n", start + 1, end + 1) + 1
    line = window[at : at + longest + 1].partition("\n")[0]
    return at if len(line) <= longest else 0


def _in_text(window: str, start: int, end: int) -> int:
    """The best cut after `start` and up to `end`: a line, a sentence, a word, a character."""
    spans = [m.span() for m in _UNCUT.finditer(window, start) if m.start() < end]
    if spans and start < spans[-1][0] and end < spans[-1][1] <= spans[-1][0] + end:
        end = spans[-1][0]
    inside = {at for first, last in spans for at in range(first + 1, min(last, end + 1))}
    floor = (start + end) // 2
    for pattern in _BREAKS:
        breaks = (found.end() for found in pattern.finditer(window, floor, end + 8))
        if at := max((at for at in breaks if at <= end and at not in inside), default=0):
            return at
    nearby = range(end, max(start, end - 600), -1)
    for avoided in (inside, set()):
        if at := next((at for at in nearby if at not in avoided and _clean(window, at)), 0):
            return at
    return next((at for at in nearby if not cut_would_ping(window, at)), end)


def _clean(window: str, at: int) -> bool:
    """Whether a cut inside a word leaves its characters whole and gives neither half a meaning."""
    before, after = window[at - 1], window[at]
    return not (
        before in "\\\u200d"
        or after in "`~\u200d"
        or (after in "![" and (before == "!" or (before.isascii() and before.isalnum())))
        or unicodedata.category(after) in ("Mn", "Mc", "Sk")
        or cut_would_ping(window, at)
    )
