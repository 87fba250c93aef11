"""`help`, `settings`, `model`, `effort` and `tools`."""

import asyncio
import tomllib

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, RANDOM


def policy(team):
    path = team.data_dir / "channels" / GENERAL / "tools.toml"
    return tomllib.loads(path.read_text()) if path.exists() else {}


def extras(registry):
    @registry.command("roll", "roll", "Roll a die")
    async def roll(ctx):
        return "4"

    @registry.tool(rule="ask")
    async def mcp__crm__update(ctx) -> str:
        """Change a customer."""
        return "Changed."


@pytest.fixture
async def team(team):
    offered = "gpt-4o-mini, groq/llama-3.3-70b-versatile"
    return await team.start([extras], LLM_OFFERED_MODELS=offered, TAGMATE_ADMINS=BOB)


async def test_help_lists_every_plugins_commands_with_no_model_call(team):
    text = (await team.ask("HELP")).text
    for usage in ("roll", "stop", "mute", "effort reset", "tools reset", "settings"):
        assert f"`{usage}`" in text
    for typed in ("`roll`", "*Roll*!"):
        assert (await team.ask(typed)).text == "4"
    assert not team.model.requests
    assert (await team.ask("help me debug this")).text == "Done."


async def test_status_shows_this_channels_work_and_tokens(team):
    team.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 900000")
    team.model.script = [
        Reply(calls=[("mcp__crm__update", {})], usage=(1200, 34)),
        Reply("Hm", hold=asyncio.Event()),
    ]
    await team.ask("change it")
    await team.slack.mention(GENERAL, BOB, "think")
    await team.until(lambda: team.model.active)
    threads = [(c, await team.slack.mention(c, ALICE, "status?")) for c in (GENERAL, RANDOM)]
    await team.until(lambda: all(team.slack.replies(*thread) for thread in threads))
    here, there = (team.slack.replies(*thread)[0].text for thread in threads)
    assert "`openai/gpt-4o` (inherited)" in here and "1,234 of 900,000" in here
    assert "waiting for approval to use `mcp__crm__update`" in here and ": running" in here
    assert "nothing running" in there and "0 of 10,000,000" in there


async def test_an_admin_switches_to_an_offered_model_and_back(team):
    before = '# Ours\n[LLM]\n# Cheap\nModel = "gpt-4o"  # why\nthinking = "low"\n'
    path = team.write(GENERAL, "tools.toml", before)
    await team.ask("Model `OpenAI/GPT-4o-mini`.", ADMIN)
    assert path.read_text() == before.replace("gpt-4o", "openai/gpt-4o-mini")
    await team.ask("hello")
    assert team.model.requests[-1]["model"] == "gpt-4o-mini"
    assert "`openai/gpt-4o-mini` (set for this channel)" in (await team.ask("model")).text
    assert "`openai/gpt-4o` (inherited)" in (await team.ask("model reset", ADMIN)).text
    assert policy(team) == {"LLM": {"thinking": "low"}} and "# Cheap" in path.read_text()
    changes = [(row["actor"], row["model"]) for row in team.audit("settings")]
    assert changes == [(ADMIN, "openai/gpt-4o-mini"), (ADMIN, None)]


async def test_only_the_operator_goes_beyond_the_offer_and_only_with_credentials(team):
    assert "Only the operator" in (await team.ask("model openai/gpt-4.1", ADMIN)).text
    assert "GROQ_API_KEY" in (await team.ask("model llama-3.3-70b-versatile", ADMIN)).text
    assert "ANTHROPIC_API_KEY" in (await team.ask("model claude-sonnet-4-6", BOB)).text
    assert "provider/model" in (await team.ask("model sonnet", BOB)).text
    assert not policy(team) and [row["actor"] for row in team.audit("refusal")] == [ADMIN]
    await team.ask("model <http://openai/gpt-4.1|openai/gpt-4.1>", BOB)
    assert policy(team) == {"llm": {"model": "openai/gpt-4.1"}}


async def test_a_member_changes_nothing_and_each_refusal_is_audited(team):
    asks = "model gpt-4o-mini", "model reset", "effort high", "tools deny fetch_url", "tools reset"
    for text in asks:
        assert "Only a channel admin" in (await team.ask(text)).text
    assert not policy(team) and len(team.audit("refusal")) == len(asks)
    team.write(GENERAL, "tools.toml", f'[access]\nadmins = ["{ALICE}"]\n')
    await team.ask("effort *HIGH*")
    assert policy(team)["llm"] == {"thinking": "high"}
    assert "`high`" in (await team.ask("effort")).text
    assert "the model's default" in (await team.ask("effort reset")).text


async def test_tool_rules_take_hold_and_reset(team):
    path = team.write(GENERAL, "tools.toml", '[Tools]\n# Careful\nWeb_Search = "ask"\n')
    await team.ask("tools deny “web_search”, post_to_channel and `FETCH_URL`.", ADMIN)
    denied = dict.fromkeys(("Web_Search", "post_to_channel", "fetch_url"), "deny")
    assert policy(team) == {"Tools": denied}
    await team.ask("hello")
    assert not {"web_search", "fetch_url", "post_to_channel"} & set(team.offered)
    assert "`fetch_url`, `post_to_channel`, `web_search`" in (await team.ask("tools")).text
    await team.ask("tools reset", ADMIN)
    assert policy(team) == {"Tools": {}} and "# Careful" in path.read_text()


async def test_a_star_is_a_pattern_unless_it_closes_bold(team):
    await team.ask("*tools allow mcp__crm__update*", ADMIN)
    await team.ask("tools ask *web_search*", ADMIN)
    reply = await team.ask("tools deny `mcp__crm__*`", ADMIN)
    assert "Other rules still decide for `mcp__crm__update`" in reply.text
    rules = {"mcp__crm__update": "allow", "web_search": "ask", "mcp__crm__*": "deny"}
    assert policy(team) == {"tools": rules}


async def test_near_misses_are_explained_and_change_nothing(team):
    for text, answer in {
        "effort hihg": "`high`",
        "effort max": "`xhigh`",
        "tools deny no_such_tool": "No tool here is called `no_such_tool`",
        "tools deny fetch_url, websearch_": "Did you mean `web_search`",
        "tools deny nothing_*": "No tool here",
        "tools deny": "tools reset",
        "tools block web_search": "tools reset",
    }.items():
        assert answer in (await team.ask(text, ADMIN)).text
    assert not policy(team) and not team.model.requests


async def test_a_broken_file_is_named_and_kept(team):
    path = team.write(GENERAL, "tools.toml", "[llm\n")
    assert "line 1" in (await team.ask("effort high", ADMIN)).text
    assert path.read_text() == "[llm\n"


async def test_a_misspelt_rule_in_a_file_is_pointed_out(team):
    rules = '[tools]\nfetch_ulr = "deny"\nweb_search = "ask"\n"mcp__offline__*" = "deny"'
    team.write("default", "tools.toml", rules)
    for command in ("tools", "settings"):
        [warning] = [line for line in (await team.ask(command)).text.split("\n") if "⚠️" in line]
        assert "`fetch_ulr` fits no tool. Did you mean `fetch_url`?" in warning


async def test_help_starts_with_the_everyday_commands(team):
    _, first, *between, last = (await team.ask("help")).text.split("\n\n")
    assert first.startswith("**Conversation**\n- `stop`")
    assert all(group.startswith("**") and group.count("\n") <= 13 for group in between)
    assert last == "**More**\n- `roll`: Roll a die"  # So each built-in command has a group.


@pytest.mark.parametrize("typed", ["ambient on", "timezone Europe/Berln", "tools deny fetch_ulr"])
async def test_a_refused_or_mistyped_command_is_no_failed_run(team, typed):
    answer = await team.ask(typed, ALICE if typed == "ambient on" else BOB)
    assert answer.text.startswith("⚠️") and not team.model.requests
    assert [run["state"] for run in team.rows("SELECT state FROM runs")] == ["done"]
    assert len(team.audit("refusal")) == (typed == "ambient on")
    assert len(team.audit("run_failed")) == 1


async def test_a_script_still_learns_that_its_command_did_nothing(team):
    status, out, err = await team.cli("ask", "tools deny fetch_ulr")
    assert status == 1 and "fetch_url" in out + err


async def test_a_command_that_meets_a_broken_file_has_failed(team):
    team.write(GENERAL, "tools.toml", "[llm")
    await team.ask("effort low", BOB)
    assert team.rows("SELECT state FROM runs") == [{"state": "failed"}]
