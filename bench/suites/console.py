"""Every page of the console, in a child server, on a made-up store and on a tenth of it.

The whole has 100,000 runs and a million messages, over a year and 200 channels. A fifth are in one
local channel, which also has 1,000 facts, 100 skills and 100 schedules, and whose pages are the
ones asked for. The hub has 100,000 messages more, of 20 agents. The search index is left unbuilt,
since no page reads it. Each page is asked for once before it is timed.
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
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
from tagmate.hub import sending
from tagmate.hub.agents import save_agent
from tagmate.hub.projects import save_project
from tagmate.hub.rooms import open_room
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

PEOPLE, DAYS, THREAD, AGENTS = 1000, 365, 10, 20
LARGE, ASKS = local_channel("large"), 20
TARGET, SMALL = Target(150), "small store"
# The API's twins of the pages, a stream, downloads of files, and the way to another site.
NOT_PAGES = (API, "/live", "/chat/{folder}/m/", "/setup/teams-package", "/oidc")
VARIANTS = {
    "/activity": ("channel={folder}", "channel=C7", "show=failed", "show=unfinished", "before=99"),
    "/spend": ("days=90", "days=90&by=person", "by=model", "by=kind", "channel={folder}&days=90"),
    "/audit": (
        *("channel={folder}", "action=tool", "person=U7", "person=Person+7"),
        *("since=300d&until=299d", "since=7d", "q=absent", "channel={folder}&q=absent"),
    ),
    "/channels/{folder}/memory": ("q=number",),
    "/hub": ("period=month",),
    "/hub/projects/{name}": ("period=month",),
    "/hub/rooms/{folder}": ("q=absent",),
}
ONLY = {"/audit/export": "since=1d"}  # The whole is a job, not a page.
_SENTENCE = "The report for the last quarter is late, and the figures do not add up. Look at item"

Rows = defaultdict[str, list[dict[str, object]]]
Times = dict[str, list[float]]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--console-runs", type=int, default=100_000, help="ten messages each")


def channels(runs: int) -> int:
    return max(runs // 500, 7)


def history(runs: int) -> Iterator[tuple[int, float, int, str]]:
    """Each run's id, time, channel and person."""
    dice, now = random.Random(0), time.time()
    for run in range(1, runs + 1):
        channel = dice.randrange(2, channels(runs) + 1) if run % 5 else 1
        yield run, now - 60 - DAYS * 86400 * (1 - run / runs), channel, f"U{dice.randrange(PEOPLE)}"


def fill(tx: Tx, runs: int) -> None:
    save_channel(tx, LARGE)
    for n in range(2, channels(runs) + 1):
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
    pen = Pen(tx, 1, shell_user(), "person")
    for n in range(runs // 100):
        pen.remember(own_shelf(1), f"Fact number {n}: {_SENTENCE}.", [n * 5 * THREAD + 41])


def fill_hub(tx: Tx, count: int) -> str:
    """Over the last 20 days, in channels, DMs and notes. Returns the busiest channel's folder."""
    project, dice, now = save_project(tx, "/projects/api"), random.Random(0), time.time()
    team = [save_agent(tx, project, f"a{n}") for n in range(AGENTS)]
    places = [open_room(tx, "channel", project, name) for name in ("dev", "general")] * AGENTS
    places += [sending.open_direct(tx, project, team[0], other) for other in team[1:]]
    places += [sending.open_notes(tx, project, agent) for agent in team]
    rows = []
    for n in range(count):
        author, at = dice.choice(team).person, now - 20 * 86400 * (1 - n / count)
        row = {"channel_id": dice.choice(places).channel_id, "key": f"m{n}", "thread": f"m{n}"}
        row |= {"author_id": author.id, "author_name": author.name, "author_role": author.role}
        rows.append(row | {"text": _SENTENCE, "at": at})
    tx.run(insert(schema.messages), rows)
    return places[0].channel.folder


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


async def prepare_data(team: Team, runs: int) -> str:
    """Returns the folder of one of the hub's channels."""
    for n in range(2, channels(runs) + 1):
        team.write(f"C{n}", "BUDGET.md", "max_usd_per_day = 20")
    for n in range(jobs := max(runs // 1000, 1)):
        skill = f"---\nname: job-{n}\ndescription: Job number {n}.\n---\n" + f"{_SENTENCE}.\n" * 20
        team.write(LARGE.folder, f"skills/job-{n}/SKILL.md", skill)
    async with running(load_settings(environ=team.env), serving=False) as app:
        await app.services.db.write(fill, runs)
        room = await app.services.db.write(fill_hub, runs)
        await app.services.db.write(Tx.run, delete(pending))
        scope = Scope(app.services, 1, LARGE, shell_user())
        for _ in range(jobs):
            await schedules.create(scope, schedules.Plan(_SENTENCE, time.time() + 86400, UTC))
    return room


def addresses(runs: int, room: str, code: str) -> Iterator[tuple[str, str]]:
    """Each page's name and address. From the table of routes, so that a new one is timed too."""
    run = runs // 5 * 5
    usual = {"folder": LARGE.folder, "number": run, "thread": f"{run}.0", "name": "job-0"}
    apart = {"hub": {"folder": room, "name": "api"}, "setup": {"name": "slack"}}
    for route in routes():
        if "GET" in route.methods and not route.path.startswith(NOT_PAGES):
            parts = usual | apart.get(route.path.split("/")[1], {})
            for query in (ONLY.get(route.path, ""), *VARIANTS.get(route.path, ())):
                page = f"{route.path}?{query}".rstrip("?")
                yield page, page.format(**parts, code=code)


async def measure(home: Path, runs: int, asks: int) -> tuple[Times, Times]:
    """Each visit's wait and the server's CPU, in milliseconds, by page."""
    async with FakeSlack() as slack, FakeModel() as model, contextlib.AsyncExitStack() as stack:
        team = Team(slack, model, home)
        stack.push_async_callback(team.stop)
        room = await prepare_data(team, runs)
        await team.spawn(TAGMATE_PORT=0, TAGMATE_RUN_SUMMARIES="off")
        await team.until(lambda: (team.data_dir / "console.url").exists())
        link = urlsplit((await team.cli("console"))[1].strip())
        visitor = Visitor(base_url=f"http://{link.netloc}", timeout=60, trust_env=False)
        await (await stack.enter_async_context(visitor)).sign_in(link.path)
        unused = (await team.cli("console"))[1].strip().rpartition("/")[2]
        pages, waits, cpu = (
            dict(addresses(runs, room, unused)),
            defaultdict(list),
            defaultdict(list),
        )
        for _ in range(asks + 1):  # In turns, so that a slow moment is not all one page's.
            for page, address in pages.items():
                began, used = time.perf_counter(), cpu_ms(team.process.pid)
                await visitor.page(address)
                waits[page].append((time.perf_counter() - began) * 1000)
                cpu[page].append(cpu_ms(team.process.pid) - used)
    return waits, cpu


def _p95(waits: list[float]) -> float:
    return statistics.quantiles(waits, n=20, method="inclusive")[-1]


def _median(times: Times) -> float:
    return statistics.median(taken for own in times.values() for taken in own[1:])


def _worst(times: Times) -> float:
    return max(_p95(own[1:]) for own in times.values())


def run(options: argparse.Namespace) -> list[Row]:
    found = []
    for runs in (options.console_runs // 10, options.console_runs):
        with tempfile.TemporaryDirectory() as folder:
            found.append(asyncio.run(measure(Path(folder), runs, ASKS * options.repeats)))
    (small, small_cpu), (waits, cpu) = found

    def row(figure: str, of: Callable[[Times], float], target: Target | None = None) -> Row:
        return Row(figure, of(waits), "ms", target, {SMALL: of(small)})

    rows = [
        Row(f"{page}: p95", _p95(own[1:]), "ms", TARGET, {SMALL: _p95(small[page][1:])})
        for page, own in waits.items()
    ]
    return [
        *sorted(rows, key=lambda row: -(row.value or 0)),
        row("all pages: median", _median),
        Row("dearest page: p95 of CPU", _worst(cpu), "ms", TARGET, {SMALL: _worst(small_cpu)}),
        row("slowest first visit", lambda times: max(own[0] for own in times.values())),
    ]
