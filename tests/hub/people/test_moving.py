"""`tagmate import claude-slack`, on databases with the tables of its versions 2 and 4."""

import asyncio
import contextlib
import hashlib
import sqlite3
import time

import pytest
from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.core.errors import TagmateError
from tagmate.hub.rules import load_rules
from tests.hub.place import Agent, Refused

NOW = time.time() - 3600
STAMP = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(NOW))
CONFIG = """\ufeffdefault_channels:\r
  global:\r
    - {name: General, description: For all}\r
    - {name: backend, is_default: false}\r
    - {name: security, access_type: members}\r
  project: [{name: dev}]\r
project_links: [{source: web, target: api, type: b_to_a}]\r
default_mcp_tools: [get_messages, join_channel, list_projects]\r
settings: {message_retention_days: 90, auto_link_projects: true}\r
"""


class Old:
    def __init__(self, place):
        self.place, self.folder = place, place.home / ".claude" / "claude-slack"
        self.path = self.folder / "data" / "claude-slack.db"
        self.path.parent.mkdir(parents=True)
        roots = {name: str(place.root(name)) for name in ("api", "web", "shop")}
        self.ids = {n: hashlib.sha256(root.encode()).hexdigest()[:32] for n, root in roots.items()}
        self.table("projects", "id path name", *((self.ids[n], roots[n], n) for n in roots))

    def table(self, name, columns, *rows):
        with contextlib.closing(sqlite3.connect(self.path)) as db, db:
            db.execute(f"CREATE TABLE {name} ({', '.join(columns.split())})")
            marks = ", ".join("?" * len(columns.split()))
            padded = ((*row, *[None] * (len(columns.split()) - len(row))) for row in rows)
            db.executemany(f"INSERT INTO {name} VALUES ({marks})", padded)

    def configure(self, text):
        (self.folder / "config").mkdir(exist_ok=True)
        (self.folder / "config" / "claude-slack.config.yaml").write_bytes(text.encode())

    async def bring(self, path=None):
        words = ["import", "claude-slack", str(path or self.folder), "--no-vectors"]
        return await asyncio.to_thread(CliRunner().invoke, build(), words, catch_exceptions=False)

    def agent(self, project, name):
        return Agent(self.place.session(project), name)


@pytest.fixture
def old(place):
    return Old(place)


@pytest.mark.both_stores
async def test_version_4(old):
    api, _, shop = old.ids.values()
    dev, dm, notes = f"proj_{api[:8]}:dev", f"dm:builder:{api}:helper", f"notes:builder:{api}"
    old.configure(CONFIG)
    old.table(
        "agents",
        "name project_id description dm_policy discoverable",
        ("builder", api, "Builds", "restricted", "public"),
        ("hermit", api, "", "open", "privat"),
        ("helper", None),
        ("seller", shop),
    )
    old.table(
        "channels",
        "id channel_type access_type project_id scope name description is_default is_archived",
        (dev, "channel", "open", api, "project", "dev", "Work", 1, 0),
        ("global:Old Times", "channel", "open", None, "global", "Old Times", "", 0, 1),
        ("global:backend", "channel", "open", None, "global", "backend", "", 0, 0),
        ("global:security", "channel", "members", None, "global", "security"),
        (dm, "direct", "private", None, "global", dm),
        (notes, "channel", "private", api, "project", "notes-builder"),
    )
    old.table(
        "channel_members",
        "channel_id agent_name agent_project_id opted_out",
        *((dm, "builder", api), (dm, "helper"), ("global:backend", "builder", api, 0)),
        (dev, "hermit", api, 1),
    )
    old.table(
        "dm_permissions",
        "agent_name agent_project_id other_agent_name other_agent_project_id permission",
        ("builder", api, "helper", None, "allow"),
    )
    old.table("project_links", "project_a_id project_b_id link_type enabled", (api, shop, "", 0))
    old.table(
        "messages",
        "channel_id sender_id sender_project_id content timestamp thread_id metadata",
        (dev, "builder", api, "Schema is ready", NOW, None, '{"priority": "high"}'),
        (dev, "helper", None, "Thanks", NOW + 1, "1", "{broken"),
        (dev, "builder", api, "Ancient", NOW - 91 * 86400),
        (dm, "helper", None, "Between us", NOW),
        ("global:security", "builder", api, "Invited only", NOW),
        (notes, "builder", api, "Index first", 1.7e9, None, '{"type": "note", "tags": ["DB"]}'),
    )
    before = old.path.read_bytes()
    result = await old.bring(old.place.home / ".claude")
    assert result.exit_code == 0, result.output
    for said in ("4 new messages and 1 file", "Linked api -> web", "with their 1 messages"):
        assert said in result.output
    for said in ("1 messages that are older", "auto_link_projects", "list_projects", "metadata"):
        assert said in result.output
    rules = load_rules(old.place.data_dir)
    assert rules.global_channels == {"general": "For all"} and rules.message_retention_days == 90
    assert rules.agent_tools == ("get_messages", "subscribe_to_channel")

    builder, seller = old.agent("api", "builder"), old.agent("shop", "seller")
    assert await builder.unread() == "No new messages."
    mail = await builder.get_messages()
    assert 'Schema is ready\n  metadata: {"priority":"high"}' in mail and "Between us" in mail
    assert "Thanks" in await builder.get_thread(thread_id=1)
    assert "#db: Index first" in await builder.search_my_notes(query="index")
    assert "global:backend" in await builder.get_my_subscriptions()
    assert "#dev" not in await old.agent("api", "hermit").get_my_subscriptions()
    assert "hermit" not in await builder.list_agents()
    assert "old-times" not in await builder.list_channels()
    for outsider in (seller, old.agent("shop", "helper")):
        assert "Nothing found" in await outsider.search_messages(query="schema between invited")
    await old.agent("api", "helper").dm("builder")
    with pytest.raises(Refused, match="takes no DMs from you"):
        await old.agent("api", "assistant").dm("builder")

    again = await old.bring(old.path)
    assert "0 new messages" in again.output and "4 already known" in again.output
    assert old.path.read_bytes() == before


async def test_version_2_beside_a_hub_in_use(old):
    api = old.ids["api"]
    reviewer = await old.place.agent("api", "reviewer", "dm_policy: closed")
    old.place.rules("max_message_length = 500")
    old.configure("settings: {max_message_length: 9000}")
    dev, notes = f"proj_{api[:8]}:dev", f"agent-notes:builder:proj_{api[:8]}"
    old.table("agents", "name project_id description", ("builder", api), ("reviewer", api))
    old.table(
        "channels",
        "id project_id scope name channel_type owner_agent_name owner_agent_project_id",
        (dev, api, "project", "dev", "standard"),
        (notes, api, "project", "agent-notes-builder", "agent-notes", "builder", api),
        ("proj_deadbeef:dev", None, "project", "dev"),
    )
    old.table("subscriptions", "agent_id channel_id project_id", ("builder", dev, api))
    old.table(
        "messages",
        "channel_id sender_id content timestamp tags session_id recipient_id project_id thread_id",
        (dev, "ghost", b"Caf\xe9\0 talk", STAMP, None, None, None, api, "Release Plan"),
        (notes, "builder", "Cache it", "2024-01-02T03:04:05Z", '["perf"]', "s-1"),
        (None, "builder", "A word", STAMP, None, None, "reviewer", api),
        ("proj_deadbeef:dev", "builder", "Whose?", STAMP),
        (dev, "builder", "When?", "soon"),
    )
    result = await old.bring()
    assert result.exit_code == 1 and "Imported 3 new messages" in result.output
    for said in ("deadbeef, is not in the database", "2 of its messages", "Kept your"):
        assert said in result.output
    assert await reviewer.unread() == "No new messages."
    mail = await reviewer.get_messages()
    assert "ghost, 1h ago, thread release-plan: Caf" in mail and "A word" in mail
    assert "Whose?" not in mail and "ghost" not in await reviewer.list_agents()
    builder = old.agent("api", "builder")
    assert "#perf: Cache it" in await builder.get_recent_notes(session_id="s-1")
    with pytest.raises(Refused, match="takes no DMs"):
        await builder.dm("reviewer")


async def test_what_cannot_be_read_is_named_and_nothing_is_stored(old):
    async def refused(why, path=None):
        with pytest.raises(TagmateError, match=why):
            await old.bring(path)

    await refused("has no claude-slack.db", old.place.root("api"))
    await refused("not a database of claude-slack's")
    old.table("channels", "id")
    old.table("messages", "content")
    old.configure("settings:\n  a: [")
    await refused(r"config.yaml, line 2: this is not valid YAML")
    old.configure("settings: {message_retention_days: -1}")
    await refused("message_retention_days: Input should be greater")
    old.path.write_text("Not a database. " * 100)
    await refused("can't be read: file is not a database")
    assert "No project" in await old.place.cli("list")
