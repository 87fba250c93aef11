"""The first pass: every entry of a channel gets a rough score, and the best go on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

import numpy as np
from sqlalchemy import bindparam, func, select

from tagmate.recall import index
from tagmate.recall.dates import Span, find_dates
from tagmate.recall.tables import documents, entries, vectors
from tagmate.recall.terms import as_speaker, stopword_terms, terms
from tagmate.recall.timeline import Array, Timeline, numbers
from tagmate.store.database import Row, Tx
from tagmate.store.schema import messages

MAX_TERMS = 64  # Of those that the channel has.
_BY_WORDS, _BY_MEANING = 100, 60
_DAY = 86400

_m, _d = messages.c, documents.c
TEXTS = (
    select(
        entries.c.id,
        _m.id.label("message_id"),
        _d.kind,
        *(func.coalesce(_m[name], _d[name]).label(name) for name in ("key", "text", "at")),
        func.coalesce(_m.author_name, _d.title).label("title"),
        _m.thread,
        _m.files,
    )
    .outerjoin(messages, _m.id == entries.c.origin)
    .outerjoin(documents, _d.id == -entries.c.origin)
)
_IDS = bindparam("ids", expanding=True)
_TEXTS = TEXTS.where(entries.c.id.in_(_IDS)).order_by(entries.c.id)
_VECTORS = select(vectors.c.entry_id, vectors.c.vector).where(vectors.c.entry_id.in_(_IDS))
_OF_MESSAGES = select(entries.c.id).where(entries.c.origin.in_(_IDS))


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    kinds: Collection[str]
    limit: int
    now: datetime
    without: Collection[int] = ()  # Ids of messages that must not be hits.
    vector: Array | None = None
    model: str = ""


@dataclass(frozen=True, slots=True)
class Matches:
    """How a query meets a channel. The last axis of each array runs along the timeline."""

    terms: list[str]  # In the query's order.
    holds: Array  # A row for each term.
    weight: Array  # Each term's rarity.
    total: float  # The weight of all terms but names, found or not.
    is_name: Array  # For each term, whether a speaker is called that.
    spoke: Array  # 2 for the first speaker named, 1 for another.
    spans: Sequence[Span]
    allowed: Array


def match(tx: Tx, timeline: Timeline, query: Query) -> Matches:
    def holders(term: str) -> Array:
        return timeline.positions(numbers(index.holders(tx, timeline.channel_id, term)))

    spans, rest = find_dates(query.text, query.now)
    wanted = dict.fromkeys(terms(rest) or terms(query.text) or stopword_terms(query.text))
    spoke = np.zeros(len(timeline), np.int8)
    found, names, missing = {}, set[str](), 0
    for term in islice(wanted, MAX_TERMS * 4):
        if len(spoken := holders(as_speaker(term))):
            spoke[spoken] = np.maximum(spoke[spoken], 1 if names else 2)
            names.add(term)
        if len(held := holders(term)):
            found[term] = held
        else:
            missing += term not in names
        if len(found) == MAX_TERMS:
            break
    holds = np.zeros((len(found), len(timeline)), bool)
    for row, held in zip(holds, found.values(), strict=True):
        row[held] = True
    counts = np.array([len(held) for held in found.values()])
    weight = np.log1p((len(timeline) - counts + 0.5) / (counts + 0.5)).astype(np.float32)
    is_name = np.array([term in names for term in found], bool)
    if is_name.all():
        is_name[:] = False  # The query is about nothing else.
    total = float(weight[~is_name].sum() + missing * np.log(len(timeline)))
    allowed = np.isin(timeline.traits["kind"], [index.number(kind) for kind in query.kinds])
    if query.without:
        barred = [row.id for row in tx.all(_OF_MESSAGES, {"ids": list(query.without)})]
        allowed[positions := timeline.positions(np.array(barred, np.int64))] = False
        holds[:, positions] = False
    return Matches(list(found), holds, weight, total, is_name, spoke, spans, allowed)


def nearness(at: Array, spans: Sequence[Span]) -> Array:
    """1 inside a span. It fades over the following days, when people tell of what happened."""
    near = np.zeros(len(at), np.float32)
    first, last = at.min(initial=np.inf, where=at > 0), at.max(initial=0)
    for start, end in spans:
        if start - 7 * _DAY < last and end + 60 * _DAY > first:
            days = (np.maximum(at - end, (start - at) * 6).clip(0) / _DAY).astype(np.float32)
            np.maximum(near, 1 / (1 + (days / 6) ** 2), out=near)
    return near


def shortlist(timeline: Timeline, query: Query, matches: Matches) -> Array:
    """Positions, in ascending order."""
    own = np.zeros(len(timeline), np.float32)
    for holds, weight in zip(matches.holds, matches.weight * ~matches.is_name, strict=True):
        own += holds * weight
    if matches.is_name.any():
        own += matches.holds[matches.is_name].any(0) * np.float32(0.5)
    own /= own.max() or 1
    before, after = own[timeline.before], own[timeline.after]
    around = (before + 0.7 * before[timeline.before]) + (after + after[timeline.after]) * 0.5
    words = own + 0.4 * around + 0.2 * own[timeline.root]
    hints = (matches.spoke > 0) * np.float32(0.3)
    if matches.spans:
        near = nearness(timeline.traits["at"], matches.spans)
        hints += 0.6 * near * (near > 0.1)
    rough = (words + hints) * matches.allowed
    chosen = _best(rough, max(_BY_WORDS, query.limit))
    if query.vector is not None and len(timeline.signs):
        signed = timeline.signs.shape[1]
        differing = np.zeros(signed, np.uint16)
        for row, signs in zip(timeline.signs, pack_signs(query.vector[None])[0], strict=True):
            differing += np.bitwise_count(row ^ signs)
        alike = 1 - differing * np.float32(1 / len(query.vector)) + 0.08 * rough[:signed]
        chosen = np.append(chosen, _best(alike * matches.allowed[:signed], _BY_MEANING))
    return np.unique(chosen)


def pack_signs(rows: Array) -> Array:
    padded = np.pad(rows > 0, ((0, 0), (0, -rows.shape[1] % 64)))
    return np.packbits(padded, axis=1).view(np.uint64)


def read_texts(tx: Tx, timeline: Timeline, positions: Array) -> Sequence[Row]:
    return tx.all(_TEXTS, {"ids": timeline.traits["id"][positions].tolist()})


def read_vectors(tx: Tx, timeline: Timeline, positions: Array, size: int) -> Array:
    """A unit vector for each position, in their shape; zeros where there is none."""
    unique, back = np.unique(positions, return_inverse=True)
    ids = timeline.traits["id"][unique]
    found = np.zeros((len(unique), size), np.float32)
    if rows := tx.all(_VECTORS, {"ids": ids.tolist()}):
        stored = np.frombuffer(b"".join(row[1] for row in rows), np.int8).reshape(len(rows), size)
        found[np.searchsorted(ids, [row[0] for row in rows])] = stored
    found /= np.linalg.norm(found, axis=1, keepdims=True).clip(1)
    return found[back.reshape(positions.shape)]


def _best(scores: Array, count: int) -> Array:
    """The positions of the highest scores above zero. Among equals, the later entries."""
    # A sample gives a floor that few pass, which spares sorting a whole large channel.
    sample = np.sort(scores[::16])
    floor = sample[-count] if len(sample) >= count else 0
    above = np.flatnonzero(scores > floor)
    if floor > 0:
        above = np.append(np.flatnonzero(scores == floor)[-count:], above)
    return above[np.argsort(scores[above], kind="stable")[-count:]]
