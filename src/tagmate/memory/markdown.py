"""MEMORY.md as a list of blocks. Whatever is not a changed fact is written back as it was."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

TITLE = "# Memory"
_MARKER = re.compile(r"<!-- tagmate (\w+) revision (\d{1,18})\b.*-->\s*")
_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")
_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,9}[.)])\s+(?=\S)")
_RULE = re.compile(r"[\s*_=+#-]*")
_FENCE = re.compile(r"`{3,}(?!.*`)|~{3,}")
_WRAPPED = 60  # A line this long that stops in mid-sentence goes on in the next.


class Statement(Protocol):
    @property
    def topic(self) -> str: ...

    @property
    def text(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Block:
    raw: str
    topic: str
    text: str = ""  # Empty for headings, comments, rules and blank lines.


def digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()


def identity(statement: Statement) -> str:
    return digest(statement.topic, statement.text)


def tidy(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.splitlines() if line.strip()).strip()


def bullet(text: str) -> str:
    return "- " + text.replace("\n", "\n  ")


def marker(token: str, revision: int) -> str:
    return f"<!-- tagmate {token} revision {revision}. Edit freely, but keep this line. -->"


def revision_of(text: str, token: str) -> int | None:
    """The revision that this copy of the file started from."""
    found = (_MARKER.fullmatch(line) for line in text.splitlines())
    return min((int(m[2]) for m in found if m and m[1] == token), default=None)


def parse(text: str) -> list[Block]:
    lines = [line for line in text.splitlines() if not _MARKER.fullmatch(line)]
    blocks: list[Block] = []
    headings: dict[int, str] = {}
    unclosed: set[str] = set()
    at, topic, titled = 0, "", False
    while at < len(lines):
        line, end, said = lines[at], at + 1, ""
        if heading := _HEADING.fullmatch(line):
            level, name = len(heading[1]), heading[2].strip()
            headings = {n: above for n, above in headings.items() if n < level}
            if titled or level > 1 or "memor" not in name.lower():
                headings[level] = name
            topic, titled = " > ".join(filter(None, headings.values())), True
        elif line.startswith("<!--") and (closed := _closed(lines, at, "-->", unclosed)):
            end = closed
            if not lines[end - 1].rstrip().endswith("-->"):
                said = tidy("\n".join(lines[at:end]))
        elif _BULLET.match(line) or not _RULE.fullmatch(line):
            fence = _FENCE.match(line)
            end = (fence and _closed(lines, at + 1, fence[0], unclosed)) or _end(lines, at)
            said = _text(lines[at:end])
        blocks.append(Block("\n".join(lines[at:end]), topic, said))
        at = end
    return blocks


def _closed(lines: Sequence[str], start: int, closer: str, unclosed: set[str]) -> int | None:
    if closer not in unclosed:
        for at in range(start, len(lines)):
            if closer in lines[at]:
                return at + 1
        unclosed.add(closer)
    return None


def _end(lines: Sequence[str], start: int) -> int:
    """A fact runs on over deeper lines, a table's rows and a wrapped sentence."""
    depth, end = _depth(lines[start]), start + 1
    for at in range(end, len(lines)):
        line, before = lines[at], lines[at - 1].rstrip()
        if not line.strip():
            continue
        table = line.startswith("|") and before.startswith("|")
        wrapped = len(before) >= _WRAPPED and before[-1] not in ".!?" and line[0].islower()
        if _depth(line) <= depth and not table and not wrapped:
            break
        end = at + 1
    return end


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _text(lines: Sequence[str]) -> str:
    if found := _BULLET.match(lines[0]):
        lines = [lines[0][found.end() :], *(line.removeprefix("  ") for line in lines[1:])]
    text = tidy("\n".join(lines))
    return "" if _RULE.fullmatch(text) else text


def render(
    blocks: Sequence[Block], facts: Mapping[int, Statement], owners: Mapping[str, int]
) -> str:
    """The file, brought up to date. `owners` says which fact each line that ever stood here was."""
    wanted = {identity(fact): fact for fact in facts.values()}
    placed = {identity(block) for block in blocks if block.text}
    kept = []
    for block in blocks or (Block(TITLE, ""),):
        if not block.text or identity(block) in wanted:
            kept.append(block)
            continue
        now = facts.get(owners.get(identity(block), 0))
        if now and now.topic == block.topic and identity(now) not in placed:
            placed.add(identity(now))
            kept.append(_block(now))
    kept = _with(kept, (fact for key, fact in wanted.items() if key not in placed))
    text = "\n".join(block.raw for block in kept).strip("\n")
    if {identity(block) for block in parse(text) if block.text} == wanted.keys():
        return text
    # A change made odd neighbours run together. Plain bullets always read back as they were.
    return "\n".join(block.raw for block in _with([Block(TITLE, "")], wanted.values()))


def _block(fact: Statement) -> Block:
    return Block(bullet(fact.text), fact.topic, fact.text)


def _with(blocks: Sequence[Block], new: Iterable[Statement]) -> list[Block]:
    """Each new fact goes at the end of its topic."""
    ends = {"": -1} | {block.topic: at for at, block in enumerate(blocks) if block.raw.strip()}
    added: dict[str, list[Block]] = {}
    for fact in new:
        added.setdefault(fact.topic, []).append(_block(fact))
    result = [*added.pop("", ()), Block("", "")] if ends[""] < 0 else []
    for at, block in enumerate(blocks):
        result.append(block)
        if ends.get(block.topic) == at and block.topic in added:
            result += [Block("", block.topic)] * (not block.text) + added.pop(block.topic)
    level = "#" if any(b.topic and b.raw.startswith("# ") for b in blocks) else "##"
    for topic, group in added.items():
        result += [Block(f"\n{level} {topic}\n", topic), *group]
    return result


def outline(facts: Iterable[Statement]) -> str:
    """Facts under their topics, for a model to read."""
    topics: dict[str, list[str]] = {"": []}
    for fact in facts:
        topics.setdefault(fact.topic, []).append(bullet(fact.text))
    return "\n".join(
        line for topic, lines in topics.items() for line in [f"## {topic}"] * bool(topic) + lines
    )
