"""The official MCP client and raw requests, over stdio and over HTTP."""

import asyncio
import contextlib
import json
import re
import socket
import sys
import time
import zipfile

import httpx2
import pytest
import time_machine
from mcp import Client
from mcp.client.stdio import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tagmate.core.chat import Deletion, Message, Place
from tagmate.core.errors import TagmateError
from tagmate.erasure import retention as chat_retention
from tagmate.hub import retention, rooms
from tagmate.hub.session import Hub
from tagmate.platforms.local.names import shell_user
from tests.governance.commandline import tagmate
from tests.hub.place import COMMAND, request, write_agent
from tests.proactive.events.listening import listening

# A server on each of the sockets named. Forking spares each of them the imports.
FORKING = """
import gc, os, sys
import tagmate.cli, tagmate.hub.stdio
sockets, sys.argv[1:] = sys.argv[1:], ["agents", "mcp"]
gc.freeze()
for number in sockets:
    if not os.fork():
        os.dup2(int(number), 0), os.dup2(int(number), 1)
        tagmate.cli.main()
for _ in sockets:
    os.wait()
"""
FORMAT = {"metadata": {"pr": 7}, "scope": "project"}
# A tool, its arguments, and a part of its answer. Alice calls unless another agent is named.
TOUR = [
    ("get_current_project", {}, "api (proj_"),
    ("get_linked_projects", {}, "None"),
    ("list_agents", {"include_descriptions": True, "scope": "project"}, "bob - The bob agent"),
    (
        "create_channel",
        {"channel_id": "ops", "description": "Deploys", "is_default": True, "scope": "project"},
        "Created #ops.",
    ),
    ("subscribe_to_channel", {"channel_id": "qa", "scope": "global"}, "Subscribed to global:qa"),
    ("get_my_subscriptions", {}, "global:qa"),
    ("unsubscribe_from_channel", {"channel_id": "qa", "scope": "global"}, "Unsubscribed"),
    (
        "send_channel_message",
        {"channel_id": "ops", "content": "Rolling out", "thread_id": "v2", **FORMAT},
        "Sent [1] in #ops.",
    ),
    (
        "send_direct_message",
        {"recipient_id": "bob", "content": "Psst", "thread_id": "v2", **FORMAT},
        "DM with bob",
    ),
    (
        "send_messages",
        {
            "messages": [
                {"channel_id": "ops", "content": "Done", "thread_id": "1", **FORMAT},
                {"recipient_id": "bob", "content": "Bye"},
            ]
        },
        "Sent [4]",
    ),
    (
        "wait_for_messages",
        {"agent_id": "bob", "timeout_seconds": 5, "channel_id": "ops", "limit": 1},
        "*[1] alice, now, thread v2: Rolling out",
    ),
    (
        "get_messages",
        {"agent_id": "bob", "limit": 5, "since": "1h", "unread_only": True, "channel_id": "ops"},
        "1 new",
    ),
    ("get_thread", {"thread_id": "v2", "channel_id": "ops", "limit": 5}, "Done"),
    ("search_messages", {"query": "rolled", "limit": 3, "channel_id": "ops", **FORMAT}, "Rolling"),
    (
        "write_note",
        {"content": "Pin numpy", "tags": ["deps"], "session_context": "s1", "scope": "project"},
        "Noted",
    ),
    ("search_my_notes", {"query": "numpy", "tags": ["deps"], "limit": 3}, "Pin numpy"),
    ("get_recent_notes", {"limit": 3, "session_id": "s1"}, "Pin numpy"),
    (
        "peek_agent_notes",
        {"agent_id": "bob", "target_agent": "alice", "query": "pin", "limit": 3, "tags": ["deps"]},
        "Pin numpy",
    ),
    (
        "ask_team",
        {"question": "Ship?", "channel_id": "ops", "timeout_seconds": 0},
        "bridge",
    ),
    ("ask_team", {"question_id": 6, "timeout_seconds": 0}, "No answer to [6]"),
    ("archive_channel", {"channel_id": "ops", "restore": False, "scope": "project"}, "Archived"),
    ("list_channels", {"include_archived": True, "scope": "project"}, "archived) - Deploys"),
]


async def tour(client):
    advertised = {t.name: t.input_schema for t in (await client.list_tools()).tools}
    assert {(name, key) for name, schema in advertised.items() for key in schema["properties"]} == {
        (name, key) for name, given, _ in TOUR for key in ("agent_id", *given)
    }
    for name, given, expected in TOUR:
        result = await client.call_tool(name, {"agent_id": "alice"} | given)
        assert expected in result.content[0].text, name
        assert not result.is_error
    assert (await client.call_tool("get_messages", {"agent_id": "nobody"})).is_error


def start(place, project="api", **env):
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    where = {"cwd": place.root(project), "env": place.env | env}
    return asyncio.create_subprocess_exec(*COMMAND, **where, **pipes)


def calling(tool, number=1, **arguments):
    return request("tools/call", {"name": tool, "arguments": arguments}, number).encode() + b"\n"


@pytest.fixture
def api(bare_place):
    for name in ("alice", "bob"):
        write_agent(bare_place.root("api"), name)
    return bare_place.root("api")


@pytest.mark.both_stores
async def test_every_tool_and_argument_over_stdio_whatever_the_project_sets(bare_place, api):
    theirs = {"DATABASE_URL": "postgresql:///the-projects-own", "LLM_THINKING": "nonsense"}
    (api / ".env").write_text(f"DATA_DIR=./data\nDATABASE_URL={theirs['DATABASE_URL']}\n")
    (api / "src").mkdir()
    server = StdioServerParameters(
        command=COMMAND[0], args=list(COMMAND[1:]), env=bare_place.env | theirs, cwd=api / "src"
    )
    async with Client(server) as client:
        await tour(client)
    assert sorted(path.name for path in api.iterdir()) == [".claude", ".env", "src"]
    assert not list((bare_place.data_dir / "hub-doors").iterdir())


async def test_stdio_outlives_bad_requests_and_a_cancelled_wait_takes_no_mail(place, api):
    alice, server = await place.agent("api", "alice"), await start(place)
    bad = [b"{", b"[" * 99_999, b"[]", b'{"id":[]}', b"x" * 3 * 2**20, b"\xff"]
    bad += [request("resources/list").encode(), calling("nothing").strip()]
    server.stdin.write(b"\n\n".join(bad) + b"\r\n")
    codes = [json.loads(await server.stdout.readline())["error"]["code"] for _ in bad]
    assert codes == [-32700, -32700, -32600, -32600, -32600, -32700, -32601, -32602]
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 5}}
    server.stdin.write(calling("wait_for_messages", 5, agent_id="bob"))
    server.stdin.write(f"{json.dumps(cancel)}\n{request('ping', number=6)}\n".encode())
    assert json.loads(await server.stdout.readline())["id"] == 6
    server.stdin.write(calling("wait_for_messages", 7))
    await alice.say("dev", "From another process")
    assert b"another process" in await server.stdout.readline()
    out, _ = await server.communicate(calling("get_messages", 8, agent_id="bob"))
    assert b"1 new" in out and server.returncode == 0


@pytest.mark.both_stores
async def test_twenty_processes_lose_and_reorder_nothing(place):
    reader, each = await place.agent("api", "assistant"), 25
    for n in range(20):
        write_agent(place.root("api"), f"w{n}")
    pairs = [socket.socketpair() for _ in range(20)]
    theirs = [pair[1].fileno() for pair in pairs]
    parent = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", FORKING, *map(str, theirs)),
        pass_fds=theirs,
        stdout=asyncio.subprocess.PIPE,
        cwd=place.root("api"),
        env=place.env,
    )
    servers = [await asyncio.open_connection(sock=pair[0]) for pair in pairs]
    for (_, writer), pair in zip(servers, pairs, strict=True):
        pair[1].close()
        writer.write(calling("get_current_project"))
    for answers, _ in servers:
        await answers.readline()

    async def send(n, server):
        answers, writer = server
        for count in range(each):
            where = {"agent_id": f"w{n}", "channel_id": "dev"}
            writer.write(calling("send_channel_message", count, **where, content=count))
            if n % 2:  # The others don't wait for an answer.
                assert b"Sent" in await answers.readline()
        for _ in range(0 if n % 2 else each):
            assert b"Sent" in await answers.readline()
        writer.close()

    sending, heard = asyncio.gather(*map(send, range(20), servers)), []
    while len(heard) < 20 * each:
        mail = await reader.wait_for_messages(limit=37)
        heard += (new := re.findall(r"\*\[(\d+)\] w(\d+), [\w ]+: (\d+)", mail))
        assert new
    await sending
    await parent.wait()
    assert [int(number) for number, _, _ in heard] == list(range(1, 20 * each + 1))
    for n in range(20):
        assert [int(count) for _, who, count in heard if who == str(n)] == list(range(each))


@pytest.fixture
async def served(team, bare_place, api):
    """The place, with a whole Tagmate on its store."""
    await team.start(TAGMATE_PUBLIC_PORT=0)
    services = team.app.services
    bare_place.hub = Hub(services.settings, services.db, services.registry.redact, services)
    return bare_place


@contextlib.asynccontextmanager
async def connected(http, token):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as client:
        url = str(http._base_url / "hub/mcp")
        async with Client(streamable_http_client(url, http_client=client)) as session:
            yield session


@pytest.mark.both_stores
async def test_every_tool_over_http_and_tokens_settle_who_calls(team, served):
    token = (await served.cli("token", "new", within="api")).strip()
    bobs = (await served.cli("token", "new", "api", "--agent", "Bob")).strip()
    remote = (await served.cli("token", "new", "CI", "--remote", "--agent", "runner")).strip()
    assert token not in str(
        team.rows("SELECT * FROM hub_tokens") + team.rows("SELECT * FROM audit")
    )
    async with listening(team) as http:

        async def post(secret, body, **headers):
            headers["Authorization"] = f"Bearer {secret}"
            async with http.post("/hub/mcp", data=body, headers=headers) as response:
                return response.status, await response.text()

        async with connected(http, token) as client:
            await tour(client)
        assert "your notes" not in (await post(bobs, calling("get_messages", agent_id="alice")))[1]
        assert "alice" not in (shown := (await post(remote, calling("list_agents")))[1])
        assert "runner" in shown
        with contextlib.suppress(TimeoutError):  # The client hangs up while it waits.
            await asyncio.wait_for(post(bobs, calling("wait_for_messages")), 0.3)
        await post(token, calling("get_current_project"))
        await post(token, calling("send_direct_message", recipient_id="bob", content="Later"))
        await asyncio.sleep(0.1)
        assert "1 new" in (await post(bobs, calling("get_messages")))[1]
        assert (await post(token, b"{"))[0] == 400
        assert (await post(token, request("ping"), Origin="https://example.com"))[0] == 403
        assert "2\tapi\tbob@api" in await served.cli("token", "list")
        await served.cli("token", "revoke", "2")
        for wrong in (bobs, "", token[:-1]):
            assert (await post(wrong, request("ping")))[0] == 401


async def test_the_teammate_erasure_and_retention_reach_hub_channels(team, served):
    services, alice = team.app.services, await served.agent("api", "alice")
    await alice.say("dev", "The build is red", metadata={"job": "canary"})
    await alice.write_note(content="Lasting")
    room = await services.db.read(rooms.operators_channel, "api:dev")
    team.model.script = ["On it."]
    asked = Message(Place(room.channel, "q"), "q", shell_user(), "Why?", time.time(), True)
    await team.app.intake.receive(asked)
    await team.idle()
    assert "The build is red" in team.prompt
    assert re.search(r"\(person\), now: Why\?\n.*\(teammate\).*: On it", await alice.unread())

    [first] = team.rows("SELECT key FROM messages WHERE id = 1")
    await team.app.intake.receive(Deletion(room.channel, first["key"]))
    assert not team.rows("SELECT * FROM hub_details") and "red" not in await alice.get_messages()

    with time_machine.travel(later := time.time() + 31 * 86400):
        await retention.expire(services.db, served.hub.rules.kept_since)
        assert len(team.rows("SELECT 1 FROM messages WHERE NOT deleted")) == 3
        await retention.expire(services.db, served.hub.rules.kept_since, services)
    assert team.rows("SELECT erased FROM runs WHERE kind = 'mention'") == [{"erased": True}]
    team.write("default", "tools.toml", "[retention]\ndays = 1\n")
    await chat_retention.expire(services, later)
    assert team.rows("SELECT text FROM messages WHERE NOT deleted") == [{"text": "Lasting"}]


async def test_the_operators_commands_reach_the_hub_and_restore_waits_for_it(place, tmp_path):
    alice = await place.agent("api", "alice")
    await alice.say("dev", "The build is red")
    folder = f"local-hub.{(await alice.session.project()).id}.dev"
    for channel in ("api:dev", folder):
        assert "is red" in (await tagmate(place, "search", "build", "-c", channel)).stdout
    await tagmate(place, "backup", backup := str(tmp_path / "backup.zip"))
    assert not [name for name in zipfile.ZipFile(backup).namelist() if "hub-" in name]
    with pytest.raises(TagmateError, match="agent hub"):
        await tagmate(place, "restore", backup, "--overwrite")
    await tagmate(place, "forget", "--channel", "api:dev", "--yes")
    assert "red" not in await alice.get_messages()
