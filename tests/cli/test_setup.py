import asyncio
import json
import re
from pathlib import Path

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from tagmate.app import running
from tagmate.config.settings import load_settings
from tests.cli.test_talk import NO_MODEL, terminal
from tests.harness import API_KEY

ROOT = Path(__file__).parents[2]


@pytest.fixture
async def ollama(team):
    async def tags(request):
        return web.json_response({"models": [{"name": "qwen3:4b"}]})

    app = web.Application()
    app.router.add_get("/api/tags", tags)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    team.env |= NO_MODEL | {"OLLAMA_BASE_URL": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    yield
    await runner.cleanup()


async def test_no_model_says_what_to_set_and_leaves_a_stray_env_file_unread(team, ollama):
    (team.home / ".env").write_text(f"LLM_MODEL=openai/gpt-4o\nOPENAI_BASE_URL={team.model.url}\n")
    status, out, err = await team.cli("ask", "Hello")
    assert (status, out, team.model.requests) == (1, "", [])
    for advice in ("ANTHROPIC_API_KEY", f"{team.data_dir}/.env", "LLM_MODEL=ollama/qwen3:4b"):
        assert advice in err
    assert "--env-file .env" in err
    assert (await team.cli("ask", "Hello", "--env-file", ".env"))[:2] == (0, "Done.\n")


async def test_a_local_ollama_is_offered_and_saved(team, ollama):
    team.data_dir.mkdir()
    (saved := team.data_dir / ".env").write_text("TAGMATE_MAX_RUNS=3")
    async with terminal(team, "chat") as (_, type_, expect):
        await expect("[Y/n]")
        type_("y\n")
        await expect("> ")
    assert saved.read_text() == "TAGMATE_MAX_RUNS=3\nLLM_MODEL=ollama/qwen3:4b\n"
    assert saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("env", "warned"),
    [
        ({}, False),
        ({"SLACK_BOT_TOKEN": None, "SLACK_APP_TOKEN": None}, True),
        ({"LLM_MODEL": "anthropic/claude-sonnet-4-6"}, True),
    ],
)
async def test_a_start_with_no_usable_model_warns_all_but_a_newcomer(team, env, warned):
    given = {name: value or team.env[name] for name, value in env.items()}
    env = team.env | NO_MODEL | {"SLACK_BOT_TOKEN": "", "SLACK_APP_TOKEN": ""} | given
    with capture_logs() as logs:
        async with running(load_settings(environ=env), serving=True):
            await team.until(lambda: all(t.get_name() != "load model" for t in asyncio.all_tasks()))
    assert any(log["event"] == "the default model can't be used" for log in logs) == warned


async def test_without_a_console_a_bad_token_ends_the_server_with_the_fix(team):
    status, _, err = await team.cli(SLACK_BOT_TOKEN="xoxb-0000000000-wrong", TAGMATE_CONSOLE="off")
    assert status == 1
    assert "set SLACK_BOT_TOKEN" in err.splitlines()[-1]
    assert "Traceback" not in err


async def test_doctor_meters_its_request_and_names_each_fault(team):
    await team.start()
    team.write("C1", "tools.toml", "[tools]\nx = maybe")
    team.write("C3", "tools.toml", '[llm]\nmodel =\u00a0"gpt-4o"')
    team.write("C4", "tools.toml", "```toml\n[llm]\n```")
    team.write("C2", "tools.toml", '[llm]\nmodel = "groq/llama"')
    (team.home / "open.env").write_text(f"OPENAI_API_KEY={API_KEY}\nSLACK_CHANNEL_ID=C1")
    team.write("general", "BUDGET.md", "max_tokens_per_day = 5")
    (team.home / "open.env").chmod(0o644)
    status, out, err = await team.cli("--env-file", "open.env", "doctor")
    assert status == 1, err
    assert "FAIL  Channel C1: channels/C1/tools.toml, line 2" in out
    for line in ("Fix: Set GROQ_API_KEY", "Fix: chmod 600", "ok    Model", "ok    Slack scopes"):
        assert line in out
    assert "invisible character (U+00A0)" in out and "Remove the ``` lines" in out
    assert "Rename it to SLACK_CHANNEL_IDS" in out
    assert "warn  Channel general: No channel reads this folder" in out
    assert team.rows("SELECT purpose, held FROM usage") == [{"purpose": "doctor", "held": None}]


async def test_doctor_reports_a_broken_database_and_broken_settings(team):
    team.data_dir.mkdir()
    (team.data_dir / "tagmate.db").write_text("not a database " * 100)
    status, out, _ = await team.cli("doctor")
    assert status == 1
    assert "FAIL  Database" in out
    assert "ok    Slack scopes" in out
    status, out, _ = await team.cli("doctor", TAGMATE_MAX_RUNS="lots")
    assert status == 1
    assert "FAIL  Settings: TAGMATE_MAX_RUNS" in out


async def test_the_manifest_can_have_the_agents_feature(team):
    _, out, _ = await team.cli("slack", "manifest", "--agents", "--name", "Ada")
    assert json.loads(out)["display_information"]["name"] == "Ada"
    assert "agent_view" in json.loads(out)["features"]
    assert "agent_view" not in json.loads((await team.cli("slack", "manifest"))[1])["features"]


async def test_help_needs_no_heavy_import(team):
    status, out, imports = await team.cli("--help", PYTHONPROFILEIMPORTTIME="1")
    assert status == 0 and "doctor" in out
    loaded = set(re.findall(r"\| +([\w.]+)$", imports, re.MULTILINE))
    assert "typer" in loaded
    heavy = {"asyncio", "pydantic", "sqlalchemy", "aiohttp", "structlog", "rich", "numpy"}
    assert not loaded & heavy
    light = "tagmate.cli", "tagmate.core"
    assert not [name for name in loaded if "tagmate." in name and not name.startswith(light)]


def test_data_dir_can_be_named_in_either_env_file(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_dir", lambda _: str(tmp_path))
    (saved := tmp_path / ".env").write_text(f"DATA_DIR={tmp_path}/elsewhere")
    assert load_settings(environ={}).data_dir == tmp_path / "elsewhere"
    saved.write_text("DATA_DIR=./data")
    assert load_settings(environ={}).data_dir == tmp_path
    assert load_settings(saved, {}).data_dir == tmp_path / "data"


def test_the_example_env_file_changes_nothing():
    assert load_settings(ROOT / ".env.example", {}).env == {}


async def test_files_saved_on_windows_work_in_an_ascii_locale(team):
    def saved(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    team.write("local-general", "channel.md", saved("Serve café.\n"))
    team.write("local-general", "tools.toml", saved('[Tools]\nfetch_url = "Deny"\n'))
    team.write("local-general", "BUDGET.md", saved("max_tokens_per_day = 900000\n"))
    (team.data_dir / ".env").write_bytes(saved("llm_model = openai/gpt-4o-mini\n"))
    team.model.script = ["Café ✅"]
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "LLM_MODEL": ""}
    status, out, err = await team.cli("ask", "Hello", **ascii_only)
    assert (status, out) == (0, "Café ✅\n"), err
    assert team.model.requests[0]["model"] == "gpt-4o-mini"
    assert "Serve café." in team.prompt and "fetch_url" not in team.offered


async def test_a_coding_agents_state_needs_no_sdk(team):
    pytest.importorskip("claude_agent_sdk")
    env = {"TAGMATE_UNCONFINED_AGENTS": "claude-code", "ANTHROPIC_API_KEY": "sk-ant-made-up"}
    _, out, imports = await team.cli("coding", PYTHONPROFILEIMPORTTIME="1", **env)
    assert re.search("Claude Code.*ready", out) and "sonnet" in out
    assert "tagmate.coding" in imports and "claude_agent_sdk" not in imports
