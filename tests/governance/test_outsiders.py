"""What a channel inherits when guests or another organisation can read it, and bundles."""

import pytest
import tomlkit

from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, GENERAL, GUEST, RANDOM, SHARED
from tests.tools.connectors.rig import Desk, use

NOTICE = "Guests or another organisation can read this channel"


@pytest.fixture
def handbook(team):
    (team.home / "handbook").mkdir()
    (team.home / "handbook" / "leave.md").write_text("Parental leave is sixteen weeks.")
    return {"name": "docs", "path": str(team.home / "handbook")}


async def start(team, handbook, **access):
    servers = [{"name": "desk", "url": "http://127.0.0.1:1/mcp"}]
    policy = {"source": [handbook], "mcp_server": servers, "access": access}
    team.write("default", "tools.toml", tomlkit.dumps(policy))
    await team.start()
    await team.ask("memory share The door code is 4711", user=ADMIN, channel=RANDOM)


async def inherited(team, channel):
    """Which of the three the channel gets, and the footer of its answer."""
    team.model.respond = lambda body: (
        "Done."
        if body["messages"][-1]["role"] == "tool"
        else Reply(calls=[("read_source", {"path": "docs/leave.md"})])
    )
    footer = (await team.ask("look", channel=channel)).footer
    got = {"4711" in team.prompt, "sixteen" in team.prompt}
    got.add("desk" in (await team.ask("mcp", channel=channel)).text)
    [all_or_nothing] = got
    return all_or_nothing, NOTICE in footer


async def test_a_shared_channel_keeps_to_its_own_and_says_so_once(team, handbook):
    await start(team, handbook)
    assert await inherited(team, GENERAL) == (True, False)
    assert await inherited(team, SHARED) == (False, True)
    assert await inherited(team, SHARED) == (False, False)


@pytest.mark.both_engines
async def test_a_guest_who_joins_or_leaves_changes_it_at_once(team, handbook):
    await start(team, handbook)
    assert await inherited(team, GENERAL) == (True, False)
    newcomer = team.slack.add_person("Contractor", is_ultra_restricted=True)
    for members, event, expected in (
        ([ALICE, newcomer], "member_joined_channel", (False, True)),
        ([ALICE], "member_left_channel", (True, False)),
    ):
        team.slack.channels[GENERAL]["members"] = members
        await team.slack.emit({"type": event, "channel": GENERAL, "user": newcomer})
        await team.idle()
        assert await inherited(team, GENERAL) == expected


async def test_search_finds_no_inherited_source_once_a_guest_is_there(team, handbook):
    await start(team, handbook)
    await inherited(team, GENERAL)
    await team.until(lambda: team.rows("SELECT 1 FROM recall_documents WHERE kind = 'source'"))
    assert "sixteen" in await use(team, "search_channel_history", {"query": "parental leave"})
    team.slack.channels[GENERAL]["members"] = [ALICE, GUEST]
    await team.slack.emit({"type": "member_joined_channel", "channel": GENERAL, "user": GUEST})
    assert "sixteen" not in await use(team, "search_channel_history", {"query": "parental leave"})


async def test_when_slack_cant_say_who_is_there_nothing_is_inherited(team, handbook):
    await start(team, handbook)
    team.slack.fail("conversations.members", "fatal_error", times=None)
    assert (await inherited(team, GENERAL))[0] is False


async def test_the_operator_can_choose_full(team, handbook):
    await start(team, handbook, outsiders="Full")
    assert await inherited(team, SHARED) == (True, False)


async def test_the_operator_can_choose_off(team, handbook):
    await start(team, handbook, outsiders="off")
    assert "switched off" in (await team.ask("hi", channel=SHARED)).text
    assert "switched off" in (await team.ask("help", channel=SHARED)).text
    assert team.rows("SELECT state FROM runs WHERE instruction = 'help'") == [{"state": "done"}]
    assert not team.model.requests


async def test_a_bundle_gives_instructions_sources_and_connectors(team, handbook):
    bundle = {"source": [handbook], "mcp_server": [Desk(team.home / "desk").entry()]}
    team.write("../bundles/Support", "tools.toml", tomlkit.dumps(bundle))
    team.write("../bundles/Support", "CHANNEL.md", "Quote the ticket number.")
    team.write(SHARED, "tools.toml", '[access]\nbundles = ["support"]\n')
    await team.start()
    assert "`desk`: on" in (await team.ask("mcp", channel=SHARED)).text
    assert "sixteen" in await use(team, "read_source", {"path": "docs/leave.md"}, channel=SHARED)
    assert "ticket number" in team.prompt
    assert "sixteen" not in await use(team, "read_source", {"path": "docs/leave.md"})
    assert "ticket number" not in team.prompt


async def test_among_bundles_the_stricter_rule_wins_and_the_channels_own_beats_both(team):
    team.write("../bundles/a", "tools.toml", '[tools]\nweb_search = "deny"\nfetch_url = "allow"')
    team.write("../bundles/b", "tools.toml", '[tools]\nweb_search = "allow"')
    team.write(GENERAL, "tools.toml", '[access]\nbundles = ["a", "b"]\n[tools]\n"fetch_*" = "ask"')
    await team.start()
    config = team.app.services.files.load(GENERAL)
    assert (config.rule("web_search"), config.rule("fetch_url")) == ("deny", "ask")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "no folder bundles/missing"), ("a", "bundles/a has [llm]"), ("../a", "line 2")],
)
async def test_a_bad_bundle_refuses_the_run_and_says_why(team, name, cause):
    team.write("../bundles/a", "tools.toml", '[llm]\nmodel = "gpt-4o"')
    team.write(GENERAL, "tools.toml", f'[access]\nbundles = ["{name}"]')
    await team.start()
    assert cause in (await team.ask("hi")).text
