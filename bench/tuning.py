"""Fit the ranking's weights, and show how those fitted on one set do on the others."""

import argparse
import asyncio
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.suites import recall
from tagmate.recall import ranking
from tagmate.recall.embedding.local import DEFAULT
from tagmate.recall.index import Candidates, Query
from tagmate.recall.shelving import Timelines
from tagmate.recall.signals import signals
from tagmate.store.channels import find_channel
from tagmate.store.connections import connect
from tagmate.store.database import Tx

SHRINK = 2e-3  # Keeps weights small, so that no one set's habits decide.
# Set by judgement: the sets have no keyword queries, no teammate and no facts.
GIVEN = {"all words": 1.5, "request to the teammate": -0.7, "fact": 0.7}


class Case(NamedTuple):
    query: Query
    found: Candidates
    evidence: set[str]


class Table(NamedTuple):
    """The candidates of many questions, one under the other."""

    values: Any
    right: Any  # A candidate's share of its question's evidence.
    starts: Any
    questions: int


def gather(folder: Path, data: Path) -> list[list[Case]]:
    """The cases by words alone, and with vectors."""
    recall.tagmate(str(data), "local", "import", "slack", str(folder))
    asked, cases = recall.questions(folder), [list[Case](), list[Case]()]
    vectors = asyncio.run(recall.embed([[q["query"] for q in here] for here in asked.values()]))
    with connect(data / "tagmate.db").connect() as connection:
        tx, now = Tx(connection), datetime.now(UTC)
        index = Timelines()
        for (channel, here), rows in zip(asked.items(), vectors, strict=True):
            channel_id = find_channel(tx, channel)[0]
            for question, row in zip(here, rows, strict=True):
                for kept, vector in zip(cases, (None, row), strict=True):
                    query = ranking.parse(
                        question["query"], now, ["message"], 10, (), vector, DEFAULT
                    )
                    if found := index.candidates(tx, channel_id, query):
                        kept.append(Case(query, found, set(question["evidence"])))
    return cases


def tabulate(cases: Sequence[Case]) -> tuple[list[str], Table]:
    measured = [signals(case.query, case.found) for case in cases]
    values = np.concatenate([np.array(list(m.values()), np.float32).T for m in measured])
    right = [(row.key in c.evidence) / len(c.evidence) for c in cases for row in c.found.rows]
    starts = np.cumsum([0, *(len(case.found.rows) for case in cases[:-1])])
    return list(measured[0]), Table(values, np.array(right), starts, len(cases))


def fit(tables: Sequence[Table]) -> Any:
    """Newton's method on each question's softmax. Every set counts the same."""
    weights = np.zeros(tables[0].values.shape[1])
    for _ in range(14):
        slope, curve = SHRINK * weights, SHRINK * np.eye(len(weights))
        for values, right, starts, questions in tables:
            sizes, part = np.diff(starts, append=len(right)), questions * len(tables)
            odds = np.exp(values @ weights)
            chance = odds / np.add.reduceat(odds, starts).repeat(sizes)
            mass = np.add.reduceat(right, starts)
            weighted = values * (chance * mass.repeat(sizes))[:, None].astype(np.float32)
            means = np.add.reduceat(weighted, starts)
            slope += (means.sum(0) - right @ values) / part
            curve += (weighted.T @ values - means.T @ (means / mass.clip(1e-9)[:, None])) / part
        step = np.linalg.solve(curve, slope)
        weights -= step / max(1, np.abs(step).max())
    return weights


def score(table: Table, weights: Any) -> float:
    parts = (np.split(part, table.starts[1:]) for part in (table.values @ weights, table.right))
    found = (right[np.argsort(-s)[: recall.K]].sum() for s, right in zip(*parts, strict=True))
    return float(100 * sum(found) / table.questions)


def report(cases: dict[str, list[list[Case]]]) -> None:
    fitted = []
    for column, mode in enumerate(("by words", "with vectors")):
        tables = {}
        for name, both in cases.items():
            names, tables[name] = tabulate(both[column])
        for chosen in [*([name] for name in tables), list(tables)]:
            fits = zip(names, fit([tables[name] for name in chosen]), strict=True)
            weights = np.array([GIVEN.get(name, weight) for name, weight in fits])
            scores = (f"{name} {score(table, weights):.1f}" for name, table in tables.items())
            print(f"{mode}, fitted on {' and '.join(chosen)}: {', '.join(scores)}")
        fitted.append(weights)
    for name, words, vectors in zip(names, *fitted, strict=True):
        print(f'    "{name}": ({words:.2f}, {vectors:.2f}),')


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tuning", description=__doc__)
    recall.add_options(parser)
    with tempfile.TemporaryDirectory() as data:
        folders = recall.sets(parser.parse_args())
        report({folder.name: gather(folder, Path(data, folder.name)) for folder in folders})


if __name__ == "__main__":
    main()
