"""A channel's facts or skills as arrays in memory, since they are ranked before every reply.

Documents have no neighbours or speakers, so words, phrases, times and meaning are all the signals.
"""

import math
from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tagmate.core.search import Hit
from tagmate.recall import english
from tagmate.recall.dates import nearness
from tagmate.recall.dialects import dialect_of
from tagmate.recall.index import Array
from tagmate.recall.queue import TEXTS
from tagmate.recall.ranking import parse
from tagmate.recall.signals import plain_words
from tagmate.recall.tables import entries
from tagmate.recall.terms import stopword_terms, terms
from tagmate.store.database import Row, Tx

# About what `ranking.WEIGHTS` add up to for a document.
_WORDS, _AGAINST_THE_BEST, _ALL_WORDS, _PHRASE, _MEANING = 2.3, 2.8, 1.5, 1.7, 1.2
_SAYS_WHEN, _DATE = 1.8, 3.0


class _Card(NamedTuple):
    row: Row
    terms: list[str]
    timed: bool


class Deck:
    """One state of a shelf. It never changes, so threads can share it."""

    def __init__(self, tx: Tx, shelf: Row, old: "Deck | None") -> None:
        self.shelf = shelf
        known = {card.row.id: card for card in old._cards} if old else {}
        rows = tx.all(TEXTS.where(entries.c.shelf_id == shelf.id))
        self._cards: list[_Card] = [known.get(row.id) or _card(row) for row in rows]
        self._holders: dict[object, list[int]] = defaultdict(list)  # Of each term, and each pair.
        for place, card in enumerate(self._cards):
            for held in {*card.terms, *pairwise(card.terms)}:
                self._holders[held].append(place)
        sizes = np.array([len(card.terms) for card in self._cards])
        self._length = 0.6 + 0.4 * sizes * len(sizes) / max(sizes.sum(), 1)
        self._times = np.array([row.at for row in rows])
        self._timed = np.array([card.timed for card in self._cards], bool)
        self._read_vectors(tx, old)

    def __len__(self) -> int:
        return len(self._cards)

    def best(self, text: str, vector: Array | None, floor: float, limit: int) -> list[Hit]:
        query = parse(text, datetime.now(UTC), (), limit)
        scores, covered = self._by_words(list(query.terms))
        found, cosines = scores > 0, np.full(len(self), np.nan)
        if english.ASKS_WHEN.search(text):
            scores += _SAYS_WHEN * self._timed
        if query.spans:
            scores += _DATE * nearness(self._times, query.spans)
        if vector is not None and len(vector) == self._vectors.shape[1]:
            # Not a matrix product, which would wake a thread on every core.
            near = np.einsum("nd,d->n", self._vectors, vector, dtype=np.float32, casting="unsafe")
            near /= self._norms * (math.sqrt(vector @ vector) or 1)
            scores[self._embedded] += _MEANING * (near - near.mean()) / (near.std() or 1)
            found[self._embedded], cosines[self._embedded] = True, (near - floor) / (1 - floor)
        order = np.lexsort((self._times, scores))[::-1]  # Among equals, the latest first.
        chosen = order[found[order]][:limit]
        columns = (
            column.tolist() for column in (chosen, *(a[chosen] for a in (scores, covered, cosines)))
        )
        hits = []
        for place, score, share, cosine in zip(*columns, strict=True):
            row, similarity = self._cards[place].row, None if math.isnan(cosine) else cosine
            what = row.kind, row.key, row.text, row.title, row.at, score
            hits.append(Hit(*what, coverage=share, similarity=similarity))
        return hits

    def _by_words(self, wanted: list[str]) -> tuple[Array, Array]:
        """Each card's score, and its share of the words. Rare ones count more."""
        count, (held, phrases) = len(self), np.zeros((2, len(self)))
        total = missing = 0.0
        for term in wanted:
            if places := self._holders.get(term):
                rarity = math.log1p((count - len(places) + 0.5) / (len(places) + 0.5))
                held[places] += rarity
                total += rarity
            else:
                missing += math.log(count + 1)
        if not total:
            return held, phrases
        for places in filter(None, map(self._holders.get, pairwise(wanted))):
            phrases[places] += _PHRASE / (len(wanted) - 1)
        dense, covered = held / self._length, held / (total + missing)
        scores = held * (_WORDS / total) + dense * (_AGAINST_THE_BEST / dense.max())
        return scores + phrases + _ALL_WORDS * (covered > 0.999), covered

    def _read_vectors(self, tx: Tx, old: "Deck | None") -> None:
        """Only those that are new, unless the shelf was embedded afresh."""
        known: dict[int, Array] = {}
        if (
            old
            and old.shelf.model == self.shelf.model
            and old.shelf.embedded <= self.shelf.embedded
        ):
            ids = (old._cards[place].row.id for place in old._embedded)
            known = dict(zip(ids, old._vectors, strict=True))
        after = old.shelf.embedded if old and known else 0
        known |= dialect_of(tx).vectors_of(tx, self.shelf.id, after, self.shelf.embedded)
        size = len(known[max(known)]) if known else 0  # A folder's model may have been swapped.
        places = [
            n
            for n, card in enumerate(self._cards)
            if size and len(known.get(card.row.id, ())) == size
        ]
        rows = [known[self._cards[place].row.id] for place in places]
        self._embedded: Array = np.array(places, np.intp)
        self._vectors: Array = np.array(rows, np.int8).reshape(len(rows), size if rows else 0)
        self._norms = np.linalg.norm(self._vectors, axis=1).clip(1)


def _card(row: Row) -> _Card:
    text = f"{row.title} {row.text}"
    timed = not english.TIME_WORDS.isdisjoint(plain_words(text))
    return _Card(row, terms(text) or stopword_terms(text), timed)
