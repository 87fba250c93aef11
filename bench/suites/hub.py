"""The agent hub with 100,000 messages, through real stdio servers and the installed hooks."""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from sqlalchemy import insert

from bench.report import Row, Target
from tagmate.hub import agents, rooms, sending
from tagmate.hub.projects import Project, find_project
from tagmate.hub.session import hub_settings, open_hub
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tests.hub.place import COMMAND, Place, request, write_agent

MESSAGES, AGENTS, CALLS = 100_000, 20, 300
WORDS = [
    "build",
    "cache",
    "deploy",
    "flaky",
    "schema",
    "retry",
    "token",
    "queue",
    "index",
    "merge",
    "review",
    "timeout",
    "lock",
]


class Client:
    """One server process. Times are of the whole round trip."""

    def __init__(self, place: Place) -> None:
        root = place.root("api")
        server = json.loads((root / ".mcp.json").read_text())["mcpServers"]["tagmate"]
        began = time.perf_counter()
        self.process = subprocess.Popen(
            [server["command"], *server["args"]],
            cwd=root,
            env=place.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for method in ("initialize", "tools/list"):
            self.send(method, {})
            self.process.stdout.readline()
        self.started = time.perf_counter() - began

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def send(self, method: str, params: dict) -> None:
        self.process.stdin.write(request(method, params).encode() + b"\n")
        self.process.stdin.flush()

    def expect(self, text: str) -> None:
        if text.encode() not in (answer := self.process.stdout.readline()):
            raise RuntimeError(f"Expected {text!r}, got {answer[:300]!r}")

    def time(self, tool: str, expected: str, **arguments: object) -> float:
        began = time.perf_counter()
        self.send("tools/call", {"name": tool, "arguments": arguments})
        self.expect(expected)
        return (time.perf_counter() - began) * 1000

    def say(self) -> float:
        said = {"agent_id": "a0", "channel_id": "dev", "content": "The build is green. " * 5}
        return self.time("send_channel_message", "Sent", **said)


def fill(tx: Tx, project: Project) -> None:
    """Over the four default channels and DMs, in the last 20 days, all of it unread."""
    rng, team = random.Random(0), agents.agents_of(tx, project.id)
    places = rooms.channels_for(tx, project) * 10
    places += [sending.open_direct(tx, project, team[0], other) for other in team[1:]]
    rows, start = [], time.time() - 20 * 86400
    for n in range(MESSAGES):
        author = rng.choice(team).person
        row = {"channel_id": rng.choice(places).channel_id, "key": f"m{n}", "thread": f"m{n}"}
        row |= {"author_id": author.id, "author_name": author.name, "author_role": 0}
        rows.append(row | {"text": " ".join(rng.choices(WORDS, k=25)), "at": start + n * 17})
    tx.run(insert(messages), rows)


async def prepare_store(place: Place) -> None:
    async with open_hub(hub_settings(environ=place.env)) as hub:
        project = await hub.db.read(find_project, "api")
        await hub.db.write(fill, project)


def wake_times(sender: Client, waiter: Client) -> list[float]:
    """From the start of the send, in another process, until the waiter has the message."""
    rng, times = random.Random(0), []
    for _ in range(40):
        waiter.send("tools/call", {"name": "wait_for_messages", "arguments": {"agent_id": "a1"}})
        time.sleep(rng.uniform(0.05, 0.1))
        began = time.perf_counter()
        sender.say()
        waiter.expect("1 new")
        times.append((time.perf_counter() - began) * 1000)
    return times


def hook_time(place: Place, sender: Client, event: str, expected: str) -> float:
    """As Claude Code runs it: the installed command, through a shell."""
    root, times = place.root("api"), []
    hooks = json.loads((root / ".claude" / "settings.local.json").read_text())["hooks"]
    given = {"hook_event_name": event, "cwd": str(root), "agent_type": "a1"}
    given |= {"tool_name": "mcp__tagmate__get_messages", "tool_input": {}}
    for _ in range(40):
        sender.say()
        began = time.perf_counter()
        command = hooks[event][0]["hooks"][0]["command"]
        said = subprocess.check_output(
            command, shell=True, input=json.dumps(given), text=True, env=place.env
        )
        times.append((time.perf_counter() - began) * 1000)
        if expected not in said:
            raise RuntimeError(f"The {event} hook said {said!r}")
    return statistics.median(times)


def measure(place: Place) -> list[Row]:
    middle, starts = statistics.median, []
    for _ in range(5):
        with Client(place) as client:
            starts.append(client.started)
    with Client(place) as sender, Client(place) as reader:
        backlog = [reader.time("get_messages", "20 new", agent_id="a1") for _ in range(CALLS)]
        reader.send("tools/call", {"name": "get_messages", "arguments": {"agent_id": "a1"}})
        while b"More is unread" in reader.process.stdout.readline():
            arguments = {"agent_id": "a1", "limit": 200, "unread_only": True}
            reader.send("tools/call", {"name": "get_messages", "arguments": arguments})
        sends, fetches = [], []
        for _ in range(CALLS):
            sends.append(sender.say())
            fetches.append(reader.time("get_messages", "1 new", agent_id="a1"))
        wakes = wake_times(sender, reader)
        before = hook_time(place, sender, "PreToolUse", "updatedInput")
        after = hook_time(place, sender, "PostToolUse", "in #dev")
        first, deadline = time.perf_counter(), time.monotonic() + 300
        while time.monotonic() < deadline:
            query = {"name": "search_messages", "arguments": {"query": "green build"}}
            reader.send("tools/call", query)
            if b"Still indexing" not in reader.process.stdout.readline():
                break
        first = time.perf_counter() - first
        searches = [reader.time("search_messages", "green", query="green build") for _ in range(20)]
    return [
        Row("send, p50", middle(sends), "ms", Target(5)),
        Row("fetch 1 new and 19 earlier, p50", middle(fetches), "ms", Target(5)),
        Row("fetch 20 of a long backlog, p50", middle(backlog), "ms", Target(5)),
        Row("waiting agent woken, p50", middle(wakes), "ms", Target(100)),
        Row(f"the same, worst of {len(wakes)}", max(wakes), "ms", Target(100)),
        Row("server start until its tools are listed, p50", middle(starts), "s", Target(1.5)),
        Row("hook before a hub tool, p50", before, "ms", Target(60)),
        Row("hook after any tool, with new mail, p50", after, "ms", Target(60)),
        Row("indexing all words, with no server", first, "s"),
        Row("search by words, p50", middle(searches), "ms"),
    ]


def run(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        place = Place(Path(folder))
        place.rules("messages_per_minute = 100_000")
        for n in range(AGENTS):
            write_agent(place.root("api"), f"a{n}")
        install = [*COMMAND[:-1], "install"]
        subprocess.run(
            install, cwd=place.root("api"), env=place.env, check=True, capture_output=True
        )
        with Client(place):  # It registers the project.
            pass
        asyncio.run(prepare_store(place))
        return measure(place)
