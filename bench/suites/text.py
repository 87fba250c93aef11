"""The text functions that every message passes through, on ordinary and on hostile input."""

import argparse
import statistics
import timeit
from collections.abc import Callable
from functools import partial

from bench.report import Row
from tagmate.core.secrets import Redactor
from tagmate.delivery.defuse import defuse, settled
from tagmate.delivery.split import split

LINE = "Build 4512 is green. Merging after lunch, unless someone objects to the new schema."
HOSTILE = ("a", "![", "<@", "&lt;&#64;", "a@here", "- a\n", "> ", "|a|\n|-|\n", "sk-ant-", "```\n")


def run(options: argparse.Namespace) -> list[Row]:
    def seconds(function: Callable[[str], object], text: str, calls: int) -> float:
        times = timeit.repeat(partial(function, text), number=calls, repeat=options.repeats)
        return statistics.median(times) / calls

    functions = {
        "redact": Redactor({f"SERVICE_{n}_TOKEN": f"q7Zp{n}-81hhT2" for n in range(10)}),
        "defuse": partial(defuse, people={}),
        "settled": settled,
        "split": partial(split, limit=2000),
    }
    rows = []
    for name, function in functions.items():
        rows.append(Row(f"{name}: chat line", seconds(function, LINE, 2000) * 1e6, "µs"))
        for size in (20_000, 200_000):
            worst = max(seconds(function, unit * (size // len(unit)), 1) for unit in HOSTILE)
            rows.append(Row(f"{name}: worst of {size:,} hostile characters", worst * 1e3, "ms"))
    return rows
