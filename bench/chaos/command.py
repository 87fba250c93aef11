"""What the campaign and the soak share as commands."""

import argparse
import asyncio
import contextlib
import signal
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path

from bench.chaos.faults import WEIGHTS
from bench.chaos.verdict import Findings
from bench.report import Row, machine, table

Outcome = tuple[list[Row], Findings]
_EXAMPLES = 10


def at_least(least: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return value

    return number


def parser(name: str, about: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=f"make {name}", description=about)
    made.add_argument("--seed", type=int, default=1)
    made.add_argument("--faults", nargs="*", choices=list(WEIGHTS), default=list(WEIGHTS))
    made.add_argument("--keep", type=Path, help="a new folder for the log and the data")
    return made


def perform(
    run: Callable[[argparse.Namespace, Path], Coroutine[None, None, Outcome]],
    options: argparse.Namespace,
) -> int:
    if options.keep and options.keep.exists():
        raise SystemExit(f"{options.keep} exists. Name a new folder.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its server ends too.
    print(f"{machine()}, seed {options.seed}", flush=True)
    place = contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory()
    with place as home:
        Path(home).mkdir(parents=True, exist_ok=True)
        rows, found = asyncio.run(run(options, Path(home).resolve()))
    print(table(rows))
    for check, cases in found.items():
        for case in cases[:_EXAMPLES]:
            print(f"{check}: {case}")
    return int(any(row.verdict == "MISS" for row in rows))
