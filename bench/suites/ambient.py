"""Ambient mode: the filters on labelled threads, its cost in model calls, and a simulated month."""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from bench.report import Row, Target
from tagmate.proactive.ambient.signs import signs
from tests.proactive.ambient import month, replay, threads
from tests.proactive.ambient.scoring import score

T = TypeVar("T")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ambient-export", type=Path, default=replay.REAL_CHAT, help="a Slack export to replay"
    )


def run(options: argparse.Namespace) -> list[Row]:
    return _filters() + _cost(options.ambient_export) + _month()


def _filters() -> list[Row]:
    tuning, held_back = threads.split()
    groups = {"tuning": tuning, "held-back": held_back, "fresh": threads.read("fresh")}
    rows = []
    for name, group in groups.items():
        caught, noise = score(group)
        label, judged = f"{len(group)} {name} threads", name != "tuning"
        least, most = (Target(90, at_least=True), Target(30)) if judged else (None, None)
        rows.append(Row(f"{label}: deserving ones passed", 100 * caught, "%", least))
        rows.append(Row(f"{label}: others passed", 100 * noise, "%", most))
    texts = [line.text for thread in tuning for line in thread.lines]
    began = time.process_time()
    for text in texts:
        signs(text, datetime.now(UTC))
    return [
        *rows,
        Row("filtering a message", (time.process_time() - began) / len(texts) * 1e6, "µs"),
    ]


def _cost(export: Path) -> list[Row]:
    def row(name: str, lines: list[Any], target: Target | None, curate: bool = False) -> Row:
        calls = _in_a_folder(replay.calls_for_ten_messages, lines=lines, curate=curate)
        return Row(name, calls, "calls per 10 messages", target)

    labelled = threads.read("threads")
    busy = replay.interleaved(labelled, 60)
    rows = [
        row("labelled threads, 60 messages an hour", busy, Target(1)),
        row("the same with memory's curation", busy, Target(1), curate=True),
        row("labelled threads, 20 an hour", replay.interleaved(labelled, 20), None),
    ]
    if export.exists():
        real = replay.exported(export, 30)
        rows.append(row(f"{export.name}, 30 an hour", real, Target(1)))
        rows.append(row("the same with memory's curation", real, Target(1), curate=True))
    return rows


def _month() -> list[Row]:
    lived = _in_a_folder(month.live_through, busy_days=8, kill_rate=0.15)
    counts = ("messages", "calls", "kills", "posts", "dropped")
    return [Row(f"month: {name}", getattr(lived, name)) for name in counts] + [
        Row(f"month: {name}", count, target=Target(0)) for name, count in lived.faults.items()
    ]


def _in_a_folder(work: Callable[..., Coroutine[Any, Any, T]], **how: object) -> T:
    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(work(Path(home), **how))
