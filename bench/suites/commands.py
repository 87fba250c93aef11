"""Every command, as a whole process beside a server, on a store and on a tenfold one."""

import argparse
import asyncio
import contextlib
import json
import resource
import shlex
import sqlite3
import tempfile
import time
from pathlib import Path

from bench.report import Row, Target
from bench.suites.console import LARGE, prepare_data
from tagmate.memory.pen import Pen
from tagmate.memory.rows import own_shelf
from tagmate.platforms.local.names import shell_user
from tagmate.store.database import Database, Tx
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.harness import Team
from tests.importers import samples

# Starting a server is the `slack` suite's. The others wait for a download or a person.
UNTIMED = ("", "serve", "coding install", "coding sign-in", "mcp login")
_HERE = f" -c {LARGE.folder}"
_TEAMS_APP = "00000000-0000-0000-0000-000000000001"
_EXPORTS = {
    "slack": samples.slack(samples.said(1, "Hello")),
    "telegram": {"result.json": samples.chat(samples.telegram(1, "Hello"))},
    "discord": {"ops.json": samples.guild_channel(samples.discord(1, "Hello"))},
    "open-claude-tag": {"data/channels/C2/CHANNEL.md": "Be brief."},
    "open-tag": {"data/memory.json": {"discord:500": ["Payday is the 25th"]}},
    "tag": {"config/settings.json": {"OPENTAG_TIMEOUT_SECONDS": "300"}},
    "claude-slack": {"data/claude-slack.db": ""},
}


def _each(group: str, *verbs: str, then: str = "") -> list[str]:
    return [f"{group} {verb}{then}" for verb in verbs]


# In an order that gives each something to act on.
COMMANDS = (
    *("--help", "slack manifest", "teams package --url https://example.com", "migrate", "doctor"),
    *("ask hello", "chat", "console", f"search report{_HERE}", "sources sync", "sources"),
    *("channels", *_each("channels", "list", "allow discord:123", "revoke discord:123")),
    *("usage", "usage --all", "logs", "logs 5", "audit", "audit head", "audit verify", "budget"),
    *_each("budget", "set max_usd_per_day 5", "grant 5usd", "reset max_usd_per_day", then=_HERE),
    *_each("memory", "list", "review", "approve {approved}", "reject {rejected}", then=_HERE),
    *_each("memory", "add Lunch", "correct 1 Dinner", "forget 2", "undo", "history", then=_HERE),
    *_each("skills", "list", "approve draft-1", "reject draft-2", then=_HERE),
    *_each("skills", "show", "archive", "restore", "undo", "history", then=f" job-0{_HERE}"),
    f"skills delete job-0{_HERE}",
    "schedules list -c local-docs",  # Its tools.toml needs every plugin loaded.
    *_each("ambient", "dry-run", "on", "status", "log", "off", then=_HERE),
    *_each("schedules", "list", "pause 1", "resume 1", "run 1", "delete 2", then=_HERE),
    *_each("webhooks", "list", "bots", then=_HERE),
    *_each("mcp", "list", "logout desk"),
    *("coding", *_each("coding", "use codex openai", "sign-out codex", "worktrees")),
    *_each("agents", "install --project api", "mcp --project api", "link api web", "links", "list"),
    *_each("agents", "unlink api web", "token new api", "token list", "token revoke 1"),
    *_each("agents", "bridge api:dev C2", "bridges", "unbridge api:dev", "digest api"),
    *_each("agents", "digests", "uninstall --project api"),
    *(f"import {source} {source}" for source in _EXPORTS),
    *("backup copy.zip", "restore copy.zip --check", "restore copy.zip"),
    *("forget --person slack:U7 --dry-run", "forget --person slack:U7 --yes --compact"),
)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--command-runs", type=int, default=3000, help="in the smaller store")


def run(options: argparse.Namespace) -> list[Row]:
    small, large = (asyncio.run(measure(options.command_runs * times)) for times in (1, 10))
    return [
        Row(
            name,
            large[name][0],
            "ms",
            Target(200) if name == "--help" else None,
            {"CPU": large[name][1], "a tenth": took, "its CPU": cpu},
        )
        for name, (took, cpu) in small.items()
    ]


async def measure(runs: int) -> dict[str, tuple[float, float]]:
    """Each command's milliseconds, by the clock and of its own CPU."""
    with tempfile.TemporaryDirectory() as home:
        async with FakeSlack() as slack, FakeModel() as model:
            team, times = Team(slack, model, Path(home)), {}
            numbers = await _fill(team, runs)
            await team.spawn(TAGMATE_PORT=0)
            try:
                for command in COMMANDS:
                    began, used = time.perf_counter(), _cpu()
                    await _do(team, command.format(**numbers))
                    took = time.perf_counter() - began, _cpu() - used
                    times[command.replace(_HERE, "")] = took[0] * 1000, took[1] * 1000
            finally:
                await team.stop()
            return times


async def _do(team: Team, command: str) -> None:
    env = {
        "teams": {"TEAMS_APP_ID": _TEAMS_APP},
        "restore": {"DATA_DIR": str(team.home / "restored")},
    }.get(command.split()[0], {})
    if command == "mcp logout desk":
        server = f'[[mcp_server]]\nname = "desk"\nurl = "{team.model.url}"'
        team.write("C3", "tools.toml", server)
    team.model.respond = lambda _: '{"learnings": []}' if "digest" in command else "Done."
    typed = b"hello\n" * (command == "chat")
    status, out, err = await team.cli(*shlex.split(command), stdin=typed, **env)
    if status:
        raise RuntimeError(f"tagmate {command}: {err}{out}")


async def _fill(team: Team, runs: int) -> dict[str, int]:
    """Returns the numbers of two facts that wait for review."""
    await prepare_data(team, runs)
    for n in (1, 2):
        team.write(LARGE.folder, f"skills/draft-{n}.md", f"---\nstatus: draft\n---\nDo {n}.")
    team.write("local-docs", "tools.toml", f'[[source]]\nname = "api"\npath = "{team.home}/api"')
    for folder, files in (
        _EXPORTS | {name: {"README.md": name} for name in ("api", "web")}
    ).items():
        for name, content in files.items():
            (path := team.home / folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    (sign_in := team.data_dir / "sign-ins/codex/auth.json").parent.mkdir(parents=True)
    sign_in.write_text("{}")
    old = team.home / "claude-slack/data/claude-slack.db"
    with contextlib.closing(sqlite3.connect(old)) as db:
        db.execute("CREATE TABLE projects (id, path, name)")
        db.execute("CREATE TABLE channels (id, channel_type, project_id, scope, name)")
        db.execute("CREATE TABLE messages (id, channel_id, sender_id, content, timestamp)")
    store = Database(team.data_dir / "tagmate.db")
    try:
        return await store.write(_propose)
    finally:
        await store.close()


def _propose(tx: Tx) -> dict[str, int]:
    pen = Pen(tx, 1, shell_user(), "person")
    return {
        fate: pen.remember(own_shelf(1), f"This will be {fate}.", review=True)[0].id
        for fate in ("approved", "rejected")
    }


def _cpu() -> float:
    """Of the children that have ended, so not the server's."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
