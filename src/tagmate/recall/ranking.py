"""The second pass: one weighted sum of signals orders the candidates."""

from collections.abc import Collection
from datetime import datetime

import numpy as np

from tagmate.core.search import MESSAGE, Hit
from tagmate.recall.dates import find_dates
from tagmate.recall.index import SELF, Array, Candidates, Query
from tagmate.recall.signals import coverage, signals
from tagmate.recall.terms import stopword_terms, terms

# For each signal: its weight by words alone, and with vectors. `python -m bench.tuning` fits them.
WEIGHTS = {
    "words": (0.69, 0.37),
    "words against the best": (2.14, 1.39),
    "words only before": (0.67, 0.54),
    "words in a question before": (1.73, 0.84),
    "words after": (0.47, -0.11),
    "words two before, or in the root": (0.80, 0.39),
    "words nearby": (1.98, 1.42),
    "words in the conversation": (2.03, 1.94),
    "all words": (1.50, 1.50),
    "length": (1.26, 1.99),
    "fact": (0.70, 0.70),
    "question": (-0.54, -0.45),
    "request to the teammate": (-0.70, -0.70),
    "first speaker named": (1.69, 1.11),
    "other speaker named": (0.40, -0.16),
    "names them": (0.88, 0.31),
    "they take part": (1.73, 0.89),
    "phrase": (1.99, 1.68),
    "tells of a time": (0.20, 0.28),
    "says when": (1.63, 1.58),
    "of themselves": (0.55, 0.61),
    "to them": (-0.24, -0.32),
    "date": (3.15, 3.02),
    "meaning": (0.00, 1.36),
    "meaning before": (0.00, 0.37),
    "meaning of a question before": (0.00, 0.88),
    "meaning after": (0.00, 0.64),
    "meaning two away": (0.00, 0.46),
    "best meaning nearby": (0.00, 1.64),
}


def parse(
    text: str,
    now: datetime,
    kinds: Collection[str],
    limit: int,
    without: Collection[int] = (),
    vector: Array | None = None,
    model: str = "",
) -> Query:
    spans, rest = find_dates(text, now)
    wanted = list(dict.fromkeys(terms(rest) or terms(text) or stopword_terms(text)))
    if vector is not None:
        vector = vector / (np.linalg.norm(vector) or 1)
    return Query(text, wanted, spans, frozenset(kinds), limit, without, vector, model)


def best(query: Query, found: Candidates, floor: float = 0) -> list[Hit]:
    similarity = (found.similarity[:, SELF] - floor) / (1 - floor)
    column = 0 if np.isnan(similarity).all() else 1
    measured = signals(query, found)
    scores = np.sum([measured[name] * weights[column] for name, weights in WEIGHTS.items()], axis=0)
    covered = coverage(query, found)
    hits = []
    # Among equals the latest comes first, since decisions change.
    for n in np.lexsort(([row.at for row in found.rows], scores))[::-1][: query.limit]:
        row, cosine = found.rows[n], None if np.isnan(similarity[n]) else float(similarity[n])
        what = row.kind or MESSAGE, row.key, row.text, row.title, row.at, float(scores[n])
        hits.append(Hit(*what, row.message_id, row.thread or "", float(covered[n]), cosine))
    return hits
