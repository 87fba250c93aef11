"""The second pass: one weighted sum of signals orders the shortlist."""

import numpy as np

from tagmate.core.search import MESSAGE, Hit
from tagmate.recall.candidates import Query, match, read_texts, shortlist
from tagmate.recall.timeline import Timeline
from tagmate.store.database import Tx


def find(tx: Tx, timeline: Timeline, query: Query) -> list[Hit]:
    with timeline.lock:
        timeline.refresh(tx, query.model)
        matches = match(tx, timeline, query)
        chosen = shortlist(timeline, query, matches)
        rows = read_texts(tx, timeline, chosen)
    share = matches.weight @ matches.holds[:, chosen] / (matches.total or 1)
    hits = []
    for n in np.argsort(share, kind="stable")[::-1][: query.limit]:
        row, score = rows[n], float(share[n])
        what = row.kind or MESSAGE, row.key, row.text, row.title, row.at
        hits.append(Hit(*what, score, row.message_id, row.thread or "", min(score, 1)))
    return hits
