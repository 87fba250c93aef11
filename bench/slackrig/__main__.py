"""Run scenarios against a Slack bot and print one JSON line for each."""

import argparse
import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from .rig import Options, Rig, RigError
from .scenarios import SCENARIOS
from .workspace import Json


async def run(name: str, options: Options, limit: float, folder: Path) -> Json:
    rig, began, load = Rig(options), time.monotonic(), os.getloadavg()[0]
    async with rig.serving(folder):
        try:
            result = await asyncio.wait_for(SCENARIOS[name](rig), limit)
        except (RigError, TimeoutError) as error:
            result = {"error": str(error) or f"not finished after {limit:g} s"}
    (folder / "model.jsonl").write_text(
        "".join(json.dumps(json.loads(call.body)) + "\n" for call in rig.model.calls)
    )
    slack = {"calls": rig.api.calls, "messages": rig.workspace.messages}
    (folder / "slack.json").write_text(json.dumps(slack, indent=1))
    return {
        "scenario": name,
        **result,
        "unknown_calls": rig.api.unknown + rig.unserved,
        "load": [round(load, 2), round(os.getloadavg()[0], 2)],
        "wall_s": round(time.monotonic() - began, 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.slackrig", description=__doc__)
    add = parser.add_argument
    add("command", help="shell command that runs the bot in the foreground")
    add("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)} (default: all)")
    add("--limit", type=float, default=600, help="seconds for a whole scenario (600)")
    add("--patience", type=float, default=180, help="seconds for any one wait (180)")
    add("--quiet", type=float, default=30, help="seconds without progress that mean lost (30)")
    add("--chunks", type=int, default=8, help="chunks in each model answer (8)")
    add("--queue-offline", action="store_true", help="deliver events missed while disconnected")
    add("--keep", type=Path, help="keep each run's log, data and transcripts under this folder")
    args = parser.parse_intermixed_args()
    if unknown := set(args.scenarios) - SCENARIOS.keys():
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    options = Options(args.command, args.patience, args.quiet, args.chunks, args.queue_offline)
    signal.signal(
        signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT)
    )  # Kill the bot too.
    failed = False
    with contextlib.ExitStack() as stack:
        root = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root.mkdir(parents=True, exist_ok=True)
        for name in args.scenarios or SCENARIOS:
            folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=root)).resolve()
            result = asyncio.run(run(name, options, args.limit, folder))
            print(json.dumps(result), flush=True)
            failed |= "error" in result
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
