"""The agent hub through real stdio servers and the installed hooks.

Every tool is timed on a store of 100,000 messages and 50 other projects, and on a tenth of that.
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from sqlalchemy import insert, select

from bench.report import Row, Target
from tagmate.hub import agents, projects, registering, rooms, sending
from tagmate.hub.agents import Profile
from tagmate.hub.posts import TOPIC
from tagmate.hub.rules import Rules
from tagmate.hub.session import hub_settings, open_hub
from tagmate.hub.tables import details
from tagmate.platforms.local.names import shell_user
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tests.hub.place import COMMAND, Place, request, write_agent

MESSAGES, PROJECTS, AGENTS = 10_000, 5, 20  # The first two are those of the small store.
CALLS, EACH, SMALL = 300, 15, "small store"
WORDS = "build cache deploy flaky schema retry token queue index merge review timeout lock".split()  # noqa: SIM905
_DEV, _TEXT = {"channel_id": "dev"}, {"content": "The tests pass. " * 6}
_NEW = {"channel_id": "new-{n}"}
# A tool with its case, a part of the right answer, and the arguments. {n} counts the calls.
# They are made as a2, which has all of its mail unread, and many notes.
CASES = [
    ("get_messages, the last day of a backlog", "20 new", {"since": "1d"}),
    ("get_messages", "20 new", {}),
    ("get_messages, one channel", "20 new", {"channel_id": "general"}),
    ("wait_for_messages", "20 new", {}),
    ("get_thread, a long one", "thread plan", {"thread_id": "plan", **_DEV}),
    ("search_messages", "flaky", {"query": "flaky schema"}),
    ("search_messages, by metadata", '"pr":7', {"query": "flaky", "metadata": {"pr": 7}}),
    ("search_my_notes", "flaky", {"query": "flaky schema"}),
    ("search_my_notes, by a rare tag", "#rare", {"tags": ["rare"]}),
    ("search_my_notes, by words and a tag", "#lock", {"query": "flaky", "tags": ["lock"]}),
    ("get_recent_notes", "session", {}),
    ("get_recent_notes, of an old session", "the first", {"session_id": "the first"}),
    ("get_recent_notes, of a global agent", "session", {"agent_id": "roamer"}),
    ("peek_agent_notes", "notes of", {"target_agent": "roamer"}),
    ("peek_agent_notes, by words", "flaky", {"target_agent": "roamer", "query": "flaky"}),
    ("list_channels", "#dev", {}),
    ("get_my_subscriptions", "#dev", {}),
    ("list_agents", "Linked project", {}),
    ("get_current_project", "api", {}),
    ("get_linked_projects", "both ways", {}),
    ("send_channel_message", "Sent", _DEV | _TEXT),
    ("send_direct_message", "Sent", {"recipient_id": "a3", **_TEXT}),
    ("send_direct_message, to a linked project", "Sent", {"recipient_id": "a3@p0", **_TEXT}),
    ("send_messages, ten", "Sent", {"messages": [_DEV | _TEXT] * 10}),
    ("write_note", "Noted", {"tags": ["tests"], **_TEXT}),
    ("ask_team", "No answer", {"question": "May I?", "timeout_seconds": 0, **_DEV}),
    ("create_channel", "Created", {"description": "New", **_NEW}),
    ("subscribe_to_channel", "Subscribed", _NEW),
    ("unsubscribe_from_channel", "Unsubscribed", _NEW),
    ("archive_channel", "Archived", _NEW),
    ("create_channel, for all projects", "Created", {"description": "", "scope": "global", **_NEW}),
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
            answer = self.process.stdout.readline()
        self.started = time.perf_counter() - began
        self.tools = {tool["name"] for tool in json.loads(answer)["result"]["tools"]}

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def send(self, method: str, params: dict) -> None:
        self.process.stdin.write(request(method, params).encode() + b"\n")
        self.process.stdin.flush()

    def expect(self, text: str) -> None:
        answer = json.loads(self.process.stdout.readline())["result"]["content"][0]["text"]
        if text not in answer:
            raise RuntimeError(f"Expected {text!r}, got {answer[:300]!r}")

    def time(self, tool: str, expected: str, **arguments: object) -> float:
        began = time.perf_counter()
        self.send("tools/call", {"name": tool, "arguments": arguments})
        self.expect(expected)
        return (time.perf_counter() - began) * 1000

    def until_none(self, text: str, tool: str, **arguments: object) -> float:
        """Call it for as long as its answer has this text. Gives the seconds."""
        began = time.perf_counter()
        while time.perf_counter() < began + 300:
            self.send("tools/call", {"name": tool, "arguments": arguments})
            if text.encode() not in self.process.stdout.readline():
                break
        return time.perf_counter() - began

    def say(self) -> float:
        said = {"agent_id": "a0", "channel_id": "dev", "content": "The build is green. " * 5}
        return self.time("send_channel_message", "Sent", **said)


def add_projects(tx: Tx, count: int) -> None:
    """Each is linked to the one before, and the first to ours."""
    last = projects.find_project(tx, "api")
    for n in range(count):
        project = projects.save_project(tx, f"/projects/p{n}")
        for number in range(AGENTS):
            agents.save_agent(tx, project, f"a{number}", Profile())
        registering.provision(tx, project, Rules())
        projects.link(tx, shell_user(), last, last := project)


def add_messages(tx: Tx, count: int) -> None:
    """Of the last 20 days, and all unread. A fifth are notes, and a tenth of #dev is one thread."""
    rng, project = random.Random(0), projects.find_project(tx, "api")
    team, roamer = agents.agents_of(tx, project.id), agents.own_agent(tx, project, "roamer")
    places = [r for r in rooms.channels_for(tx, project) if r.project in ("", project.id)] * 10
    places += [sending.open_direct(tx, project, team[0], other) for other in team[1:]]
    keepers = (project, agents.own_agent(tx, project, "a2")), (project, roamer), (None, roamer)
    books = [(sending.open_notes(tx, home, agent), agent) for home, agent in keepers]
    rows, more, start = [], {}, time.time() - 20 * 86400
    for n in range(count):
        room, author = (rng.choice(places), rng.choice(team)) if n % 5 else books[n % 3]
        thread = f"{TOPIC}plan" if room.name == "dev" and n % 10 == 1 else f"m{n}"
        row = {"channel_id": room.channel_id, "key": f"m{n}", "thread": thread, "author_role": 0}
        row |= {"author_id": author.person.id, "author_name": author.handle}
        row |= {"text": " ".join(rng.choices(WORDS, k=25)), "at": start + n * 20 * 86400 / count}
        rows.append(row)
        if room.kind == "notes":
            tag, session = (rng.choice(WORDS), f"day {n // 500}") if n else ("rare", "the first")
            more[f"m{n}"] = {"metadata": "", "tags": f",{tag},", "session": session}
        elif n % 10 == 2:
            more[f"m{n}"] = {"metadata": f'{{"pr":{rng.randrange(10)}}}', "tags": "", "session": ""}
    tx.run(insert(messages), rows)
    ids = dict(map(tuple, tx.all(select(messages.c.key, messages.c.id))))
    tx.run(insert(details), [{"message_id": ids[key], **row} for key, row in more.items()])


def new_place(folder: Path, times: int) -> Place:
    async def fill() -> None:
        async with open_hub(hub_settings(environ=place.env)) as hub:
            await hub.db.write(add_projects, PROJECTS * times)
            await hub.db.write(add_messages, MESSAGES * times)

    place = Place(folder)
    place.rules("messages_per_minute = 100_000")
    write_agent(place.home, "roamer")
    for n in range(AGENTS):
        write_agent(place.root("api"), f"a{n}")
    install = [*COMMAND[:-1], "install"]
    subprocess.run(install, cwd=place.root("api"), env=place.env, check=True, capture_output=True)
    with Client(place):  # It registers the project.
        pass
    asyncio.run(fill())
    return place


def time_case(client: Client, case: tuple[str, str, dict], n: int) -> float:
    name, expected, arguments = case
    given = {k: v.format(n=n) if isinstance(v, str) else v for k, v in arguments.items()}
    return client.time(name.partition(",")[0], expected, **{"agent_id": "a2"} | given)


def every_tool(small: Place, large: Place) -> list[Row]:
    with Client(small) as few, Client(large) as many:
        if untimed := many.tools - {name.partition(",")[0] for name, *_ in CASES}:
            raise RuntimeError(f"Add a case for {', '.join(untimed)}.")
        query = {"agent_id": "a2", "query": "build"}
        took = [c.until_none("Still indexing", "search_messages", **query) for c in (few, many)]
        rows = [Row("indexing all words, with no server", took[1], "s", peers={SMALL: took[0]})]
        for case in CASES:  # In turns, so that a busy spell falls on both.
            pairs = [[time_case(client, case, n) for client in (few, many)] for n in range(EACH)]
            least, most = map(statistics.median, zip(*pairs, strict=True))
            rows.append(Row(f"{case[0]}, p50", most, "ms", peers={SMALL: least}))
    return rows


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
        reader.until_none("More is unread", "get_messages", agent_id="a1", limit=200)
        sends, fetches = [], []
        for _ in range(CALLS):
            sends.append(sender.say())
            fetches.append(reader.time("get_messages", "1 new", agent_id="a1"))
        wakes = wake_times(sender, reader)
        before = hook_time(place, sender, "PreToolUse", "updatedInput")
        after = hook_time(place, sender, "PostToolUse", "in #dev")
    return [
        Row("send, p50", middle(sends), "ms", Target(5)),
        Row("fetch 1 new and 19 earlier, p50", middle(fetches), "ms", Target(5)),
        Row("fetch 20 of a long backlog, p50", middle(backlog), "ms", Target(5)),
        Row("waiting agent woken, p50", middle(wakes), "ms", Target(100)),
        Row(f"the same, worst of {len(wakes)}", max(wakes), "ms", Target(100)),
        Row("server start until its tools are listed, p50", middle(starts), "s", Target(1.5)),
        Row("hook before a hub tool, p50", before, "ms", Target(60)),
        Row("hook after any tool, with new mail, p50", after, "ms", Target(60)),
    ]


def run(options: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (new_place(Path(folder, str(times)), times) for times in (1, 10))
        return every_tool(small, large) + measure(large)
