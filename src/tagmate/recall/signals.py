"""What speaks for a candidate. Each signal has a value for every candidate, mostly from 0 to 1."""

import re
from itertools import pairwise

import numpy as np

from tagmate.recall import english
from tagmate.recall.dates import nearness
from tagmate.recall.index import (
    AFTER,
    BEFORE,
    QUESTION,
    ROOT,
    SELF,
    TO_TEAMMATE,
    TWO_BEFORE,
    Array,
    Candidates,
    Query,
)
from tagmate.recall.terms import terms

Signals = dict[str, Array]

_READ = 600  # Characters of each candidate, for the signals that need its text.
_WORD = re.compile(r"[\w']+")


def signals(query: Query, found: Candidates) -> Signals:
    document = np.array([row.message_id is None for row in found.rows])
    return (
        _words(query, found, document)
        | _speaker(found, document)
        | _text(query, found)
        | _meaning(found, document)
    )


def coverage(query: Query, found: Candidates) -> Array:
    """Of all the query's terms but names, also those that nothing holds."""
    weight = _rarity(found)
    missing = len(set(query.terms).difference(found.terms, found.names))
    total = weight.sum() + missing * np.log(found.searched + 1)
    share: Array = weight @ found.holds[:, :, SELF] / (total or 1)
    return share.clip(max=1)


def plain_words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower().replace("’", "'")))


def _rarity(found: Candidates) -> Array:
    weight = np.log1p((found.searched - found.counts + 0.5) / (found.counts + 0.5))
    return np.where([term in found.names for term in found.terms], 0, weight)


def _words(query: Query, found: Candidates, document: Array) -> Signals:
    weight, holds = _rarity(found), found.holds
    weight /= weight.sum() or 1
    own = holds[:, :, SELF]

    def share(held: Array) -> Array:
        return np.einsum("t,tn->n", weight, held)  # type: ignore[no-any-return]

    size = found.size[:, SELF].astype(float)
    dense = share(own) / (0.6 + 0.4 * size / max(size.mean(), 1))
    near = share(holds[:, :, : ROOT + 1].max(2))
    asked = found.flags[:, BEFORE] & QUESTION > 0
    return {
        "words": share(own),
        "words against the best": dense / (dense.max() or 1),
        "words only before": share(holds[:, :, BEFORE] & ~own),
        "words in a question before": share(holds[:, :, BEFORE]) * asked,
        "words after": share(holds[:, :, AFTER]),
        "words two before, or in the root": share(holds[:, :, TWO_BEFORE] | holds[:, :, ROOT]),
        "words nearby": near / (near.max() or 1),
        "words in the conversation": share(holds.max(2)),
        "all words": (share(own) > 0.999) & (len(query.terms) == len(weight)),
        "length": np.where(document, 1, np.log1p(size.clip(max=40)) / 3),
        "fact": np.array([row.kind == "fact" for row in found.rows]),
        "question": found.flags[:, SELF] & QUESTION > 0,
        "request to the teammate": found.flags[:, SELF] & TO_TEAMMATE > 0,
    }


def _speaker(found: Candidates, document: Array) -> Signals:
    named = found.holds[np.array([term in found.names for term in found.terms], bool)].any(0)
    spoke = np.where(document, 2 * named[:, SELF], found.spoke[:, SELF])
    return {
        "first speaker named": spoke == 2,
        "other speaker named": spoke == 1,
        "names them": named[:, SELF],
        "they take part": (found.spoke > 0).any(1) | (spoke > 0),
    }


def _text(query: Query, found: Candidates) -> Signals:
    pairs, when = set(pairwise(query.terms)), bool(english.ASKS_WHEN.search(query.text))
    values = []
    for row in found.rows:
        text = row.text[:_READ]
        words = plain_words(text)
        timed = not words.isdisjoint(english.TIME_WORDS)
        values.append(
            (
                len(pairs.intersection(pairwise(terms(text)))) / (len(pairs) or 1),
                timed,
                timed and when,
                not words.isdisjoint(english.FIRST_PERSON),
                not words.isdisjoint(english.SECOND_PERSON),
            )
        )
    phrase, timed_, answers, first, second = np.array(values, float).T
    near = nearness(np.array([row.at for row in found.rows]), query.spans)
    return {
        "phrase": phrase,
        "tells of a time": timed_,
        "says when": answers,
        "of themselves": first * (found.spoke[:, SELF] > 0),
        "to them": second * (found.spoke[:, SELF] == 0) * found.spoke[:, BEFORE : AFTER + 1].any(1),
        "date": near,
    }


def _meaning(found: Candidates, document: Array) -> Signals:
    """In standard deviations among the candidates, since each model has a scale of its own."""
    cosines = found.similarity
    known = cosines[~np.isnan(cosines)]
    scaled = (cosines - known.mean()) / (known.std() or 1) if len(known) else cosines
    scaled = np.nan_to_num(scaled) / 3
    scaled[document, BEFORE:] = scaled[document, :BEFORE] / 2  # It is its own context.
    asked = found.flags[:, BEFORE] & QUESTION > 0
    return {
        "meaning": scaled[:, SELF],
        "meaning before": scaled[:, BEFORE],
        "meaning of a question before": scaled[:, BEFORE] * asked,
        "meaning after": scaled[:, AFTER],
        "meaning two away": scaled[:, TWO_BEFORE:].sum(1) / 2,
        "best meaning nearby": scaled.max(1),
    }
