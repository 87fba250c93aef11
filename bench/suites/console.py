"""Every page of the console, in a child server, on a million made-up messages and 100,000 runs.

They span a year and 200 channels. A fifth are in one local channel, which also has 1,000 facts,
100 skills and 100 schedules, and whose pages are the ones asked for. The search index is left
unbuilt, since no page reads it. Each page is asked for once before it is timed.
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import delete, insert

from bench.report import Row, Target
from bench.suites.governance import MODELS, add_up
from bench.suites.scale import cpu_ms
from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.core.chat import Channel, Role
from tagmate.governance import audit
from tagmate.governance.caps import Payer
from tagmate.memory.pen import Pen
from tagmate.memory.rows import own_shelf
from tagmate.platforms.local.names import local_channel, shell_user
from tagmate.proactive.schedules import changes as schedules
from tagmate.recall.tables import pending
from tagmate.runtime.context import Scope
from tagmate.store import schema
from tagmate.store.channels import save_channel
from tagmate.store.database import Tx, dumps
from tagmate.web.console.site import routes
from tagmate.web.console.tokens import API
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Team
from tests.web.console.visiting import Visitor

CHANNELS, PEOPLE, DAYS, THREAD = 200, 1000, 365, 10
LARGE, ASKS = local_channel("large"), 20
TARGET = Target(150)
# Streams, downloads, ways in, and pages that ask a chat platform or need a coding agent.
NOT_PAGES = (API, "/live", "/sign-in", "/oidc", "/setup/chats/", "/setup/teams", "/hub/")
NOT_PAGES += ("/audit/export", "/spend/export", "/chat/{folder}/m/")
VARIANTS = {
    "/activity": ("channel={folder}", "channel=C7", "show=failed", "show=unfinished", "before=99"),
    "/spend": ("days=90", "days=90&by=person", "by=model", "by=kind", "channel={folder}&days=90"),
    "/audit": (
        *("channel={folder}", "action=tool", "person=U7", "person=Person+7"),
        *("since=300d&until=299d", "since=7d", "q=absent", "channel={folder}&q=absent"),
    ),
    "/channels/{folder}/memory": ("q=number",),
}
_SENTENCE = "The report for the last quarter is late, and the figures do not add up. Look at item"

Rows = defaultdict[str, list[dict[str, object]]]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--console-runs", type=int, default=100_000, help="ten messages each")


def history(runs: int) -> Iterator[tuple[int, float, int, str]]:
    """Each run's id, time, channel and person."""
    dice, now = random.Random(0), time.time()
    for run in range(1, runs + 1):
        channel = dice.randrange(2, CHANNELS + 1) if run % 5 else 1
        yield run, now - 60 - DAYS * 86400 * (1 - run / runs), channel, f"U{dice.randrange(PEOPLE)}"


def fill(tx: Tx, runs: int) -> None:
    save_channel(tx, LARGE)
    for n in range(2, CHANNELS + 1):
        kind = "public" if n % 4 else "private"
        save_channel(tx, Channel("slack", "T1", f"C{n}", f"team-{n}", kind))
    last, asked, accounts = audit.head(tx), history(runs), set()
    while some := list(islice(asked, 2000)):
        rows: Rows = defaultdict(list)
        for run, at, channel, person in some:
            _thread(rows, run, at, channel, person)
            _work(rows, run, at, channel, person)
            accounts.update(Payer(channel, person, person, run, run).accounts(at).values())
            for action in ("tool_call", "tool_result", "run_done"):
                detail = dumps({"tool": "web_search", "arguments": f"{_SENTENCE} {run}"})
                rows["audit"].append(
                    row := audit.sealed(last, at, channel, run, person, action, detail)
                )
                last = audit.Head(row["id"], row["hash"])
        for table, values in rows.items():
            tx.run(insert(getattr(schema, table)), values)
    tx.run(insert(schema.spend), [{"account": a, "used": 1, "held": 0} for a in sorted(accounts)])
    add_up(tx)
    tx.run(delete(pending))
    pen = Pen(tx, 1, shell_user(), "person")
    for n in range(runs // 100):
        pen.remember(own_shelf(1), f"Fact number {n}: {_SENTENCE}.", [n * 5 * THREAD + 41])


def _thread(rows: Rows, run: int, at: float, channel: int, person: str) -> None:
    """A request, its answer and some talk."""
    here = {"channel_id": channel, "thread": f"{run}.0"}
    rows["conversations"].append(here | {"id": run, "lane": ""})
    for n in range(THREAD):
        author = ("self", "Tagmate", Role.SELF) if n == 1 else (person, _name(person), Role.MEMBER)
        said = {"id": (run - 1) * THREAD + n + 1, "key": f"{run}.{n}", "at": at + n}
        said |= dict(zip(("author_id", "author_name", "author_role"), author, strict=True))
        said |= {"text": f"{_SENTENCE} **{run}**.", "run_id": run if n == 1 else None}
        rows["messages"].append(here | said)


def _work(rows: Rows, run: int, at: float, channel: int, person: str) -> None:
    who, message = {"channel_id": channel, "requester_id": person}, (run - 1) * THREAD + 1
    asked = {"id": run, "key": str(run), "conversation_id": run, "message_id": message}
    asked |= {"kind": "mention", "state": "done" if run % 101 else "failed", "asked_at": at}
    asked |= {"requester_name": _name(person), "requester_role": Role.MEMBER, "timezone": "UTC"}
    rows["runs"].append(who | asked | {"ended_at": at + 5, "instruction": "", "marks": ""})
    request = {"run_id": run, "purpose": "mention", "model": MODELS[run % 3], "at": at}
    rows["usage"] += [who | request | {"input": 4000, "cost": 0.012}] * 2
    heard = {"messages": [message], "asks": [message], "askers": [(person, 3)], "text": "Now."}
    for kind, body in (("heard", heard), ("response", {"text": _SENTENCE, "calls": []})):
        where = {"conversation_id": run, "run_id": run, "at": at}
        rows["entries"].append(where | {"kind": kind, "body": dumps(body)})


def _name(person: str) -> str:
    return f"Person {person[1:]}"


async def prepare_data(team: Team, runs: int) -> None:
    for n in range(2, CHANNELS + 1):
        team.write(f"C{n}", "BUDGET.md", "max_usd_per_day = 20")
    for n in range(100):
        skill = f"---\nname: job-{n}\ndescription: Job number {n}.\n---\n" + f"{_SENTENCE}.\n" * 20
        team.write(LARGE.folder, f"skills/job-{n}/SKILL.md", skill)
    async with running(load_settings(environ=team.env), serving=False) as app:
        await app.services.db.write(fill, runs)
        scope = Scope(app.services, 1, LARGE, shell_user())
        for _ in range(100):
            await schedules.create(scope, schedules.Plan(_SENTENCE, time.time() + 86400, UTC))


def addresses(runs: int) -> Iterator[str]:
    """From the table of routes, so that a new page is timed too."""
    run = runs // 5 * 5
    parts = {"folder": LARGE.folder, "number": run, "thread": f"{run}.0", "name": "job-7"}
    for route in routes():
        if "GET" in route.methods and not route.path.startswith(NOT_PAGES):
            for query in ("", *VARIANTS.get(route.path, ())):
                yield f"{route.path}?{query}".rstrip("?").format(**parts)


async def measure(home: Path, runs: int, asks: int) -> list[Row]:
    async with FakeSlack() as slack, FakeModel() as model, contextlib.AsyncExitStack() as stack:
        team = Team(slack, model, home)
        stack.push_async_callback(team.stop)
        await prepare_data(team, runs)
        await team.spawn(TAGMATE_PORT=0, TAGMATE_RUN_SUMMARIES="off")
        await team.until(lambda: (team.data_dir / "console.url").exists())
        link = urlsplit((await team.cli("console"))[1].strip())
        visitor = Visitor(base_url=f"http://{link.netloc}", timeout=60, trust_env=False)
        await (await stack.enter_async_context(visitor)).sign_in(link.path)
        waits: dict[str, list[float]] = {address: [] for address in addresses(runs)}
        cpu: dict[str, list[float]] = defaultdict(list)
        for _ in range(asks + 1):  # In turns, so that a slow moment is not all one page's.
            for address, own in waits.items():
                began, used = time.perf_counter(), cpu_ms(team.process.pid)
                await visitor.page(address)
                own.append((time.perf_counter() - began) * 1000)
                cpu[address].append(cpu_ms(team.process.pid) - used)
    rows = [Row(f"{page}: p95", _p95(own[1:]), "ms", TARGET) for page, own in waits.items()]
    every = [wait for own in waits.values() for wait in own[1:]]
    return [
        *sorted(rows, key=lambda row: -(row.value or 0)),
        Row("all pages: median", statistics.median(every), "ms"),
        Row("dearest page: p95 of CPU", max(_p95(own[1:]) for own in cpu.values()), "ms", TARGET),
        Row("slowest first visit", max(own[0] for own in waits.values()), "ms"),
    ]


def _p95(waits: list[float]) -> float:
    return statistics.quantiles(waits, n=20, method="inclusive")[-1]


def run(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(Path(folder), options.console_runs, ASKS * options.repeats))
