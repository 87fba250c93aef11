"""The slackrig scenarios, for Tagmate and then for each peer."""

import argparse
import asyncio
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bench.report import BEST, Row, Target
from bench.slackrig.__main__ import run as run_scenario
from bench.slackrig.rig import Options
from bench.slackrig.scenarios import SCENARIOS
from bench.slackrig.workspace import Json
from bench.suites.recall import MODELS, embed

PEER = Path(__file__).resolve().parents[1] / "peers" / "peer"
# On default settings, with the embedding model where an earlier start would have left it.
TAGMATE = ["env", f"HF_HOME={MODELS}", Path(sys.executable).with_name("tagmate"), "serve"]
HALF, BELOW = Target(0.5, times=BEST), Target(1, times=BEST)
NONE = Target(0)
QUIET_SECONDS = 10  # With no answer or model call for this long, what is missing is lost.


@dataclass(frozen=True)
class Figure:
    scenario: str
    path: str
    name: str
    unit: str = ""
    target: Target | None = None
    # Timings take the median of repeats. Counts take the worst, so that no fault is averaged away.
    summary: Callable[[list[float]], float] = statistics.median


FIGURES = (
    Figure("start", "first.answer_s", "first answer", "s", BELOW),
    Figure("start", "again.answer_s", "answer after restart", "s"),
    Figure("start", "idle_rss_mib", "idle memory", "MiB", BELOW),
    Figure("latency", "cpu_ms_per_turn", "CPU per turn", "ms", HALF),
    Figure("latency", "to_answer_ms.p50", "p50 to answer", "ms", HALF),
    Figure("latency", "to_answer_ms.p95", "p95 to answer", "ms"),
    Figure("latency", "prompt_bytes_per_mention", "prompt", "bytes", HALF),
    Figure("latency", "prefix_share", "cacheable share", "", Target(0.9, at_least=True)),
    *(
        figure
        for heavier in ("tools", "learned")
        for figure in (
            Figure(heavier, "cpu_ms_per_turn", "CPU per turn", "ms", HALF),
            Figure(heavier, "to_answer_ms.p50", "p50 to answer", "ms", HALF),
            Figure(heavier, "prompt_bytes_per_mention", "prompt", "bytes", HALF),
            Figure(heavier, "prefix_share", "cacheable share", "", Target(0.9, at_least=True)),
        )
    ),
    Figure("tools", "read_back", "read back", "of 30", Target(30, at_least=True), min),
    Figure("learned", "facts_shown", "facts in the prompt", "of 200", summary=min),
    Figure("learned", "skills_shown", "skills in the prompt", "of 50", summary=min),
    Figure("burst", "makespan_s", "200 mentions", "s", HALF),
    Figure("burst", "cpu_ms_per_turn", "CPU per turn", "ms"),
    Figure("threads", "makespan_s", "10 threads", "s"),
    Figure("chatter", "cpu_ms_per_message", "CPU per message", "ms", Target(1)),
    Figure("chatter", "posts", "unasked posts", "", NONE, max),
    Figure("trickle", "cpu_ms_per_message", "CPU per message, idling included", "ms"),
    Figure("crash", "in_flight.once", "answered once", "of 20", Target(20, at_least=True), min),
    Figure("crash", "offline.once", "caught up", "of 5", Target(5, at_least=True), min),
    Figure("crash", "last_answer_s", "last answer", "s", Target(10), max),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    bots = ("tagmate", "nanobot", "hermes")
    parser.add_argument("--bots", nargs="+", choices=bots, default=bots)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--rounds", type=int, choices=range(1, 21), default=3, metavar="N")
    parser.add_argument("--keep", type=Path, help="keep logs, data and prompts in this folder")


def prepare(options: argparse.Namespace) -> None:
    asyncio.run(embed([["Fetch the model."]]))
    # The vocabulary is installed last, so an interrupted install is done again.
    if set(options.bots) != {"tagmate"} and not any(_peers().glob("tiktoken/*")):
        print(f"Installing the peers in {_peers()}", file=sys.stderr)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run([PEER, "install", _peers()], check=True, env=os.environ | {"PATH": path})


def run(options: argparse.Namespace) -> list[Row]:
    rows = []
    for scenario in options.scenarios:
        # Bots take turns, so that a drifting machine affects them alike.
        results: dict[str, list[Json]] = {bot: [] for bot in options.bots}
        for _ in range(options.rounds):
            for bot in results:
                results[bot].append(_measure(bot, scenario, options.keep))
        faults = Figure(scenario, "faults", "lost, duplicated or misplaced", "", NONE, max)
        rows += [_row(f, results) for f in (*FIGURES, faults) if f.scenario == scenario]
    return rows


def _peers() -> Path:
    folder = os.environ.get("BENCH_PEERS") or platformdirs.user_cache_dir("tagmate-bench")
    return Path(folder).expanduser().resolve()


def _measure(bot: str, scenario: str, keep: Path | None) -> Json:
    words = TAGMATE if bot == "tagmate" else [PEER, bot, _peers()]
    rig = Options(f"exec {shlex.join(map(str, words))}", 120, QUIET_SECONDS, 8, False)
    with tempfile.TemporaryDirectory() as scratch:
        root = (keep or Path(scratch)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{bot}-{scenario}-", dir=root))
        result = asyncio.run(run_scenario(scenario, rig, 300, folder))
        print(f"{scenario}: {bot}, {result['wall_s']} s", file=sys.stderr)
        if "error" in result:
            log = (folder / "bot.log").read_text(errors="replace")
            print(f"{result['error']}. Its log ends:\n{log[-2000:]}", file=sys.stderr)
            return result
    return result | {"faults": _faults(result)}


def _faults(result: Json) -> int:
    own = sum(result.get(kind, 0) for kind in ("lost", "duplicated", "misplaced"))
    deaf = result.get("answers_afterwards") is False
    return own + deaf + sum(_faults(part) for part in result.values() if isinstance(part, dict))


def _row(figure: Figure, results: dict[str, list[Json]]) -> Row:
    values = {bot: _value(figure, runs) for bot, runs in results.items()}
    target = figure.target if "tagmate" in values else None
    own = values.pop("tagmate", None)
    return Row(f"{figure.scenario}: {figure.name}", own, figure.unit, target, values)


def _value(figure: Figure, runs: list[Json]) -> float | None:
    values = runs
    for key in figure.path.split("."):
        values = [(value or {}).get(key) for value in values]
    return None if None in values else figure.summary(values)
