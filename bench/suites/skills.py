"""What skills cost a turn, in a whole app between the tests' fake Slack and model."""

import argparse
import asyncio
import json
import statistics
import time

from bench.in_process import measured
from bench.report import Row, Target
from tests.fakes.slack import ALICE, GENERAL
from tests.harness import Team


async def turn_cpu(team: Team, text: str) -> float:
    """Milliseconds of CPU from a mention to the model's request, the fakes' share included."""
    asked = asyncio.Event()
    team.model.respond = lambda body: asked.set() or "Done."
    began = time.process_time()
    await team.slack.mention(GENERAL, ALICE, text)
    await asked.wait()
    took = time.process_time() - began
    await team.idle()
    return took * 1000


async def measure(team: Team, turns: int) -> list[Row]:
    rows, bare = [], 0
    for count in (0, 50, 500):
        for n in range(count):
            text = f"---\ndescription: Handle a case of widget{n} in full.\n---\n{'Step. ' * 300}"
            team.write(GENERAL, f"skills/procedure-{n}.md", text)
        rows.append(Row(f"{count} skills: first turn, CPU", await turn_cpu(team, "hello"), "ms"))
        size = len(team.model.requests[-1]["messages"][0]["content"])
        size += len(json.dumps(team.model.requests[-1]["tools"]))
        bare = bare or size
        rows.append(Row(f"{count} skills: added prompt", (size - bare) / 1000, "kB", Target(2)))
        for label, text in (("no match", "who is on call?"), ("a match", "handle widget7")):
            took = statistics.median([await turn_cpu(team, text) for _ in range(turns)])
            rows.append(Row(f"{count} skills: {label}, CPU", took, "ms"))
    return rows


def run(options: argparse.Namespace) -> list[Row]:
    return measured(measure, 15 * options.repeats)
