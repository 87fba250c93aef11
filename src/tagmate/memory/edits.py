"""What a person changed in MEMORY.md, judged against the revision that their copy started from."""

import secrets
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from tagmate.core.chat import Person, Role
from tagmate.core.errors import ConfigError
from tagmate.memory import rows
from tagmate.memory.markdown import Block, identity
from tagmate.memory.pen import MAX_FACTS, Pen
from tagmate.memory.rows import Fact
from tagmate.memory.tables import facts, versions
from tagmate.store.database import Database, Tx

_EDITOR = Person("file", "MEMORY.md", Role.OPERATOR)
_AT_ONCE = 50  # In one transaction, so that replies get their turn during a large import.
_MOST_COMPARISONS = 2500


class Edit(NamedTuple):
    old: Fact | None
    new: Block | None


async def read_in(
    db: Database, channel_id: int, blocks: Sequence[Block], base: int | None, label: str
) -> None:
    """With no `base`, nobody knows what the file used to hold, so it can only add."""
    lines = {identity(block): block for block in blocks if block.text}
    if len(lines) > MAX_FACTS:
        raise ConfigError(f"{label} has more than {MAX_FACTS:,} facts. Shorten it.")
    edits = await db.read(_compare, rows.own_shelf(channel_id), lines, base)
    change = secrets.token_hex(8)
    for start in range(0, len(edits), _AT_ONCE):
        await db.write(_apply, channel_id, edits[start : start + _AT_ONCE], change)


def _compare(tx: Tx, shelf: str, lines: dict[str, Block], base: int | None) -> list[Edit]:
    now = {fact.digest: fact for fact in rows.in_state(tx, [shelf])}
    then = rows.history(tx, facts.c.shelf == shelf, versions.c.id <= base) if base else []
    latest = {version.id: version for version in reversed(then)}
    had = {version.digest for version in latest.values() if version.state == "active"}
    added = [block for key, block in lines.items() if key not in had and key not in now]
    removed = [f for key, f in now.items() if key not in lines and f.version <= (base or 0)]
    return _paired(removed, added)


def _paired(removed: list[Fact], added: list[Block]) -> list[Edit]:
    """A line that was moved or reworded stays the same fact, with its history."""
    left = {fact.id: fact for fact in removed}
    by_text = {fact.text: fact for fact in removed}
    moved = {b: left.pop(by_text.pop(b.text).id) for b in added if b.text in by_text}
    compare = len(left) * (len(added) - len(moved)) <= _MOST_COMPARISONS
    edits = []
    for block in added:
        old = moved.get(block)
        if not old and left and compare:
            likeness, nearest = max((_likeness(f.text, block.text), f.id) for f in left.values())
            old = left.pop(nearest) if likeness >= 0.5 else None
        edits.append(Edit(old, block))
    return edits + [Edit(fact, None) for fact in left.values()]


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.split()[:60], other.split()[:60]).ratio()


def _apply(tx: Tx, channel_id: int, edits: Sequence[Edit], change: str) -> None:
    pen = Pen(tx, channel_id, _EDITOR, "file", change=change)
    for old, new in edits:
        if old and rows.by_id(tx, old.id) != old:  # Someone else got there first. Keep both.
            old = None
        if old and new:
            cited = rows.sources_of(tx, old) if old.text == new.text else ()
            pen.write(old._replace(topic=new.topic), "corrected", new.text, cited=cited)
        elif new:
            pen.create(rows.own_shelf(channel_id), new.text, topic=new.topic)
        elif old:
            pen.revise(old, "")
