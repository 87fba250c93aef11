"""Showing what was found: the part of a text that matters, and the messages around it."""

import re
from collections.abc import Collection

from tagmate.recall.terms import terms
from tagmate.store.database import Tx
from tagmate.store.messages import LINES, Line
from tagmate.store.schema import messages

_c = messages.c


def excerpt(text: str, query: str, limit: int) -> str:
    """The stretch of a long text that has most of the query's words."""
    if len(text) <= limit:
        return text
    wanted = set(terms(query))
    pieces = re.finditer(r"\S{1,40}", text)
    found = [(p.start(), held) for p in pieces if (held := wanted.intersection(terms(p[0])))]
    stretches: dict[int, set[str]] = {0: set()}
    step = limit // 4
    for position, held in found:  # Stretches overlap, and leave room for a word's context.
        for start in range(max(position // step - 2, 0), position // step + 1):
            stretches.setdefault(start * step, set()).update(held)
    start = min(max(stretches, key=lambda s: len(stretches[s])), len(text) - limit)
    return f"{'… ' * (start > 0)}{text[start : start + limit]}{' …' * (start + limit < len(text))}"


def lines_by_id(tx: Tx, channel_id: int, ids: Collection[int]) -> dict[int, Line]:
    rows = tx.all(LINES.where(_c.id.in_(ids)), {"channel_id": channel_id})
    return {row.id: Line._make(row) for row in rows}


def surroundings(tx: Tx, channel_id: int, key: str, reach: int) -> list[Line]:
    """A message and those around it, oldest first: its thread if it has one, or else the chat."""
    here = {"channel_id": channel_id}
    if not (centre := tx.one(LINES.where(_c.key == key), here)):
        return []
    near = LINES.where((_c.thread == _c.key) | (_c.thread == ""))
    rows = [centre]
    if centre.thread:
        thread = LINES.where(_c.thread == centre.thread)
        if tx.one(thread.where(_c.id != centre.id).limit(1), here):
            near = thread
            rows += tx.all(LINES.where(_c.key == centre.thread), here)
    rows += tx.all(near.where(_c.at <= centre.at).order_by(_c.at.desc()).limit(reach + 1), here)
    rows += tx.all(near.where(_c.at > centre.at).order_by(_c.at).limit(reach), here)
    return sorted(set(map(Line._make, rows)), key=lambda line: (line.at, line.id))
