"""The first pass: every entry of a channel gets a rough score, and the best go on."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from sqlalchemy import BindParameter, bindparam, select

from tagmate.core.search import MESSAGE
from tagmate.recall.dates import nearness
from tagmate.recall.dialects import dialect_of
from tagmate.recall.index import REACH, ROOT, Array, Candidates, Query
from tagmate.recall.queue import TEXTS
from tagmate.recall.tables import entries
from tagmate.recall.terms import possible_names
from tagmate.recall.timeline import Timeline
from tagmate.store.database import Tx

MAX_TERMS = 64  # Of those that the channel has.
_BY_WORDS, _BY_MEANING = 120, 60

_IDS: BindParameter[list[int]] = bindparam("ids", expanding=True)
_TEXTS = TEXTS.where(entries.c.id.in_(_IDS))
_OF_MESSAGES = select(entries.c.id).where(entries.c.origin.in_(_IDS))


@dataclass(frozen=True, slots=True)
class _Matches:
    """How a query meets a channel. The last axis of each array runs along the timeline."""

    terms: list[str]
    counts: Array
    names: set[str]
    holds: Array
    spoke: Array
    allowed: Array


def candidates(tx: Tx, timeline: Timeline, query: Query) -> Candidates | None:
    matches = _match(tx, timeline, query)
    if not len(chosen := _shortlist(timeline, query, matches)):
        return None
    context = _context(timeline, chosen)
    context *= matches.allowed[context]
    return Candidates(
        rows=tx.all(_TEXTS, {"ids": timeline.traits["id"][chosen].tolist()}),
        searched=len(timeline) - 1,
        terms=matches.terms,
        counts=matches.counts,
        names=matches.names,
        holds=matches.holds[:, context],
        present=context > 0,
        spoke=matches.spoke[context],
        size=timeline.traits["size"][context],
        flags=timeline.traits["flags"][context],
        similarity=_similarity(tx, timeline, context[:, : ROOT + 1], query.vector),
    )


def pack_signs(rows: Array) -> Array:
    padded = np.pad(rows > 0, ((0, 0), (0, -rows.shape[1] % 64)))
    return np.packbits(padded, axis=1).view(np.uint64)


def pack_bytes(rows: Array) -> Array:
    scaled: Array = rows * (127 / np.abs(rows).max(axis=1, keepdims=True).clip(1e-9))
    return scaled.round().astype(np.int8)


def _match(tx: Tx, timeline: Timeline, query: Query) -> _Matches:
    allowed = np.ones(len(timeline), bool)
    allowed[0] = False
    if query.without:
        barred = [row.id for row in tx.all(_OF_MESSAGES, {"ids": list(query.without)})]
        allowed[timeline.positions(np.array(barred, np.int64))] = False

    spoke, names = np.zeros(len(timeline), np.int8), set()
    if any(shelf.kind == MESSAGE for shelf in timeline.shelves):
        for name in islice(dict.fromkeys(possible_names(query.text)), MAX_TERMS):
            if (spoken := timeline.holders(tx, name.speaker) & allowed).any():
                np.maximum(spoke, spoken * np.int8(1 if spoke.any() else 2), out=spoke)
                names |= {name.term} if name.sure else set()
    looked_up = ((t, timeline.holders(tx, t) & allowed) for t in query.terms[: MAX_TERMS * 4])
    found = dict(islice(((term, held) for term, held in looked_up if held.any()), MAX_TERMS))
    if names.issuperset(found):
        names -= found.keys()  # The query is about nothing else.
    holds = np.array(list(found.values()), bool).reshape(len(found), len(timeline))
    counts = np.array([np.count_nonzero(held) for held in holds])
    return _Matches(list(found), counts, names, holds, spoke, allowed)


def _shortlist(timeline: Timeline, query: Query, matches: _Matches) -> Array:
    """Positions, in ascending order."""
    own = np.zeros(len(timeline), np.float32)
    for term, holds, count in zip(matches.terms, matches.holds, matches.counts, strict=True):
        own += holds * np.float32(0.5 if term in matches.names else np.log1p(len(own) / count))
    own /= own.max() or 1
    before, after = own[timeline.before], own[timeline.after]
    around = (before + 0.7 * before[timeline.before]) + (after + after[timeline.after]) * 0.5
    # However its neighbours score, a message that has the words itself must get through.
    words = own + np.minimum(0.4 * around + 0.2 * own[timeline.root], 0.5)
    hints = (matches.spoke > 0) * np.float32(0.3)
    if query.spans:
        near = nearness(timeline.traits["at"], query.spans)
        hints += 0.6 * near * (near > 0.1)
    rough = (words + hints) * matches.allowed
    chosen = [_best(rough, max(_BY_WORDS, query.limit)), _best(own, 20)]
    if query.vector is not None:
        differing = np.zeros(len(timeline), np.uint16)
        for row, signs in zip(timeline.signs, pack_signs(query.vector[None])[0], strict=True):
            differing += np.bitwise_count(row ^ signs)
        alike = 1 - differing * np.float32(1 / len(query.vector)) + 0.08 * rough
        chosen.append(_best(alike * (matches.allowed & timeline.signed), _BY_MEANING))
    return np.unique(np.concatenate(chosen))


def _context(timeline: Timeline, chosen: Array) -> Array:
    columns, before, after = [chosen], chosen, chosen
    for _ in range(2 + REACH):
        before, after = timeline.before[before], timeline.after[after]
        columns += [before, after]
    columns.insert(ROOT, timeline.root[chosen])
    return np.stack(columns, axis=1)


def _similarity(tx: Tx, timeline: Timeline, positions: Array, vector: Array | None) -> Array:
    unique, back = np.unique(positions, return_inverse=True)
    found = np.full(len(unique), np.nan, np.float32)
    ids = timeline.traits["id"][unique]
    wanted = ids[timeline.signed[unique]].tolist()
    if vector is not None and wanted:
        have, cosines = dialect_of(tx).cosines(tx, wanted, vector)
        found[np.searchsorted(ids, have)] = cosines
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
