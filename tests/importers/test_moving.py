import contextlib
import json
import sqlite3
import tomllib
from datetime import UTC, datetime, timedelta

import pytest

from tagmate.config.text import read_env_file
from tagmate.core.errors import TagmateError
from tagmate.importers.moving.open_tag import TOOLS
from tests.fakes.slack import ALICE, GENERAL
from tests.importers.samples import START, said, slack, ts

CHAT = "telegram:-100555"


@pytest.fixture
def fresh(team):
    """An installation with no settings yet. Calling it reads its .env."""
    team.env = {name: team.env[name] for name in ("DATA_DIR", "TAGMATE_EMBEDDINGS")}
    return lambda: read_env_file(team.data_dir / ".env")


def own(team, name):
    return (team.data_dir / "channels" / name).read_text()


def open_claude_tag(folder, files=()):
    root = folder({"data/workspaces/T1/keep": "", **dict(files)})
    with contextlib.closing(sqlite3.connect(root / "data/workspaces/T1/messages.db")) as db, db:
        db.execute(
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, ts, thread_ts, channel_id, role,"
            " user_id, display_name, content, tool_calls, created_at)"
        )
        rows = [
            (ts(1), ts(1), GENERAL, "user", ALICE, "Alice", "Codename?"),
            (f"{START + 9}.5", ts(1), GENERAL, "assistant", "agent", "agent", "It is HERON"),
        ]
        db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, 0)", rows)
    return root


async def test_open_claude_tag_works_on_and_own_files_stay(team, bring, folder):
    theirs = {
        "CHANNEL.md": "Speak like a pirate.",
        "BUDGET.md": "max_tokens_per_day = 1",
        "MEMORY.md": "# Memory\n- Deploys are on Tuesdays\n",
        "skills/deploy.md": "---\nname: deploy\ndescription: Deploy\n---\nSteps",
    }
    files = {f"data/channels/{GENERAL}/{name}": text for name, text in theirs.items()}
    team.write(GENERAL, "budget.md", "No limits.")
    report = await bring("open-claude-tag", open_claude_tag(folder, files))
    assert (report.added, report.files, report.problems) == (2, 3, [])
    assert f"Kept your channels/{GENERAL}/BUDGET.md" in "".join(report.notes)
    assert own(team, f"{GENERAL}/skills/deploy.md") == theirs["skills/deploy.md"]
    assert "Tuesdays" in own(team, f"{GENERAL}/MEMORY.md")
    await team.start()
    await team.ask("Hello")
    assert all(word in team.prompt for word in ("pirate", "HERON", "Tuesdays"))


async def test_facts_can_be_found_as_soon_as_an_import_ends(team, bring, folder):
    team.write(GENERAL, "MEMORY.md", "- Deploys are on Tuesdays\r\n")
    assert not (await bring("slack", folder(slack(said(1, "Hello"))))).problems
    await bring("open-tag", folder({"data/memory.json": {"discord:500": ["Payday is the 25th"]}}))
    indexed = team.rows("SELECT text FROM recall_documents WHERE kind = 'fact' ORDER BY id")
    assert [row["text"] for row in indexed] == ["Deploys are on Tuesdays", "Payday is the 25th"]

    team.write(GENERAL, "memory.md", "- Another")
    [problem] = (await bring("slack", folder(slack(said(2, "Again"))))).problems
    assert "MEMORY.md twice" in problem


async def test_without_the_embedding_model_an_import_says_so_and_succeeds(bring, folder):
    export = folder(slack(said(1, "Hello")))
    report = await bring("slack", export, TAGMATE_EMBEDDINGS=str(export))
    assert (report.added, report.problems) == (1, [])
    assert "Search goes by words" in "".join(report.notes)


@pytest.mark.parametrize("order", [1, -1])
async def test_its_replies_are_not_doubled_by_a_slack_export(bring, folder, stored, order):
    reply = said(9, "It is HERON", bot_id="B1", thread_ts=ts(1))
    export = folder(slack(said(1, "Codename?"), reply))
    for source, path in [("slack", export), ("open-claude-tag", open_claude_tag(folder))][::order]:
        await bring(source, path)
    assert stored("text") == ["Codename?", "It is HERON"]


async def test_damage_is_named_and_the_rest_goes_in(team, bring, folder, fresh):
    files = {
        ".env": "LLM_MODEL=ollama/llama3\nCONTEXT_WINDOW_MESSAGES=many\nGROQ_API_KEY=gsk_...\nX=1",
        "data/workspaces/T0/messages.db": "not a database" * 20,
        f"data/channels/{GENERAL}/tools.toml": "[tools\n",
    }
    root = open_claude_tag(folder, files)
    (root / f"data/channels/{GENERAL}/CHANNEL.md").symlink_to(root / ".env")
    report = await bring("open-claude-tag", root)
    causes = ["CONTEXT_WINDOW_MESSAGES", "a link", "tools.toml, line 1", "not a database"]
    assert all(cause in problem for cause, problem in zip(causes, report.problems, strict=True))
    assert report.added == 2 and fresh() == {"LLM_MODEL": "ollama/llama3"}
    assert "Not carried over, having no counterpart: X." in report.notes


async def test_open_tag(team, bring, folder, fresh):
    key = "Bearer it's\\a-4f9d2c7b"
    servers = [{"name": "Git Hub", "url": "https://a.example/mcp", "headers": {"Auth": key}}]
    escaped = json.dumps(servers).replace("\\", "\\\\").replace("'", "\\'")
    policy = {
        "model": "ollama/qwen3",
        "toolDeny": ["recall_context", "fetch_url", "mcp__Git Hub__merge"],
        "mcpAllow": ["Git Hub"],
    }
    due = datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    task = {"id": "1", "sessionId": CHAT, "runAt": due.isoformat(), "instruction": "Nudge"}
    overdue = task | {"runAt": "2020-01-01T09:00:00.000Z", "instruction": "Old"}
    files = {
        ".env": f"OLLAMA_API_KEY=k1\nOLLAMA_BASE_URL=https://ollama.com/v1\n"
        f"OPEN_TAG_ADMINS=telegram:42\nOPEN_TAG_MCP_SERVERS='{escaped}'",
        "data/channel-policy.json": {CHAT: policy, "telegram:../../x": policy},
        "data/channel-config.json": {
            CHAT: {"ambient": True},
            "discord:500": {"ambient": True},
            "discord:501": {"ambient": False},
        },
        "data/memory.json": {"discord:500": ["Two\nlines", "Another"]},
        "data/schedules.json": [task, overdue],
    }
    root = folder(files)
    report = await bring("open-tag", root)
    assert not report.problems
    assert fresh() == {
        "LLM_MODEL": "ollama-cloud/gpt-oss:120b",
        "OLLAMA_API_KEY": "k1",
        "TAGMATE_ADMINS": "telegram:42",
        "OPEN_TAG_MCP_GIT_HUB_AUTH_SECRET": key,
    }
    assert (team.data_dir / ".env").stat().st_mode & 0o077 == 0
    assert tomllib.loads(own(team, "telegram--100555/tools.toml")) == {
        "ambient": {"mode": "on"},
        "llm": {"model": "ollama-cloud/qwen3"},
        "tools": dict.fromkeys(
            ["search_channel_history", "fetch_url", "mcp__git_hub__merge"], "deny"
        ),
        "mcp_server": [
            {
                "name": "git_hub",
                "url": "https://a.example/mcp",
                "headers": {"Auth": "${OPEN_TAG_MCP_GIT_HUB_AUTH_SECRET}"},
            }
        ],
    }
    assert "- Two lines\n- Another\n" in own(team, "discord-500/MEMORY.md")
    assert tomllib.loads(own(team, "discord-500/tools.toml")) == {"ambient": {"mode": "on"}}
    assert not (team.data_dir / "channels/discord-501").exists()
    assert all(word in "".join(report.notes) for word in ("mode is on", "Nudge", "../../x"))
    before = fresh()
    again = await bring("open-tag", root / "data")
    assert (again.files, again.problems, fresh()) == (0, [], before)
    scheduled = "SELECT instruction, at FROM schedules JOIN timers ON key = id AND job = 'schedule'"
    assert team.rows(scheduled) == [{"instruction": "Nudge", "at": due.timestamp()}]
    assert any("Not scheduled" in note and "has passed" in note for note in again.notes)


@pytest.mark.parametrize(
    ("env", "model"),
    [
        ("OPEN_TAG_MODEL=ollama/a\nOLLAMA_BASE_URL=http://gpu.example:11434/v1", "ollama/a"),
        ("OPEN_TAG_MODEL=openai/b\nAI_GATEWAY_API_KEY=k", "vercel/openai/b"),
    ],
)
async def test_requests_go_where_they_went_before(bring, folder, fresh, env, model):
    await bring("open-tag", folder({".env": env}))
    assert fresh()["LLM_MODEL"] == model


async def test_channels_in_use_are_not_sent_to_another_provider(team, bring, folder):
    await team.start()
    await team.say("hello")
    report = await bring("open-tag", folder({".env": "OLLAMA_API_KEY=k"}), LLM_MODEL="")
    assert read_env_file(team.data_dir / ".env") == {"OLLAMA_API_KEY": "k"}
    assert "Did not set LLM_MODEL" in "".join(report.notes)


async def test_a_denial_never_lapses_unnoticed(team, bring, folder):
    team.write("telegram--100555", "tools.toml", "# Mine\n")
    policies = {CHAT: {"toolDeny": ["fetch_url"]}}
    report = await bring("open-tag", folder({"channel-policy.json": policies}))
    assert "does not deny fetch_url" in report.problems[0]
    assert own(team, "telegram--100555/tools.toml") == "# Mine\n"
    await team.start()
    await team.ask("Hello")
    ours = {name for names in TOOLS.values() for name in names}
    assert ours <= {*team.offered, *team.app.services.registry.tools}


@pytest.mark.parametrize("name", ["config/settings.json", ".env"])
async def test_tag(team, bring, folder, fresh, name):
    old = {
        "SLACK_ALLOWED_USER_IDS": "U1,U2",
        "SLACK_CHANNEL_ID": "C1",
        "OPENTAG_BACKEND": "codex",
        "OPENTAG_DEFAULT_MODEL": "claude:opus",
        "OPENTAG_DEFAULT_EFFORT": "max",
        "OPENTAG_TIMEOUT_SECONDS": "300",
        "OPENTAG_BACKEND_ATTEMPTS": "9",
    }
    team.write("..", ".env", "# Mine\nTAGMATE_MODEL_ATTEMPTS=2")
    lines = "".join(f"export {key}={value}\r\n" for key, value in old.items())
    await bring("tag", folder({name: lines if name == ".env" else old}))
    assert fresh() == {
        "SLACK_ALLOWED_USER_IDS": "U1,U2",
        "SLACK_CHANNEL_IDS": "C1",
        "LLM_MODEL": "claude-code/opus",
        "LLM_THINKING": "xhigh",
        "TAGMATE_IDLE_SECONDS": "300",
        "TAGMATE_MODEL_ATTEMPTS": "2",
    }


@pytest.mark.parametrize("source", ["open-claude-tag", "open-tag", "tag"])
async def test_the_wrong_folder_is_refused(bring, folder, source):
    with pytest.raises(TagmateError, match="Give "):
        await bring(source, folder({"notes.txt": ""}))
