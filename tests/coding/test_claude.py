"""What is Claude Code's alone."""

import contextlib
import json

import pytest
from yarl import URL

from tests.coding.engines import ClaudeCode
from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL


@pytest.fixture
def engine():
    return ClaudeCode()


async def test_its_file_tools_go_by_our_rules_and_the_folders_settings_are_not_read(crew):
    hook = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}'
    crew.write(GENERAL, "workspace/.claude/settings.json", hook)
    crew.write(GENERAL, "tools.toml", '[tools]\nread_file = "deny"\n[llm]\nthinking = "low"')
    await crew.start(LLM_MODEL="Claude-Code")
    write = ("Write", {"file_path": "/workspace/.git/config", "content": "delicate"})
    read = ("Read", {"file_path": "/workspace/.git/config"})
    crew.model.script = [Reply(calls=[write, read]), "Written."]
    answer = await crew.ask("write")
    assert (crew.workspace / ".git/config").read_text() == "delicate"
    assert "not allowed" in crew.results[1] and not (crew.workspace / "ran").exists()
    request = crew.model.requests[0]
    assert answer.footer.startswith(f"claude-code/{request['model']} · thinking low")
    assert request["output_config"]["effort"] == "low"
    assert '"thinking":"low"' in (await crew.cli("logs", "--json"))[1].replace(" ", "")


async def test_signed_in_it_is_charged_as_usage_arrives(crew, engine):
    host = f"localhost:{URL(crew.model.url).port}"

    @contextlib.asynccontextmanager
    async def scripted_provider_only(ctx, site):
        site.hosts[:] = [host]
        site.env |= {"ANTHROPIC_BASE_URL": f"http://{host}"}
        site.env |= dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
        yield

    def plugin(registry):
        registry.coders["claude-code"].furnishers.append(scripted_provider_only)

    account = {"accessToken": "made-up", "expiresAt": 10**14, "scopes": ["user:inference"]}
    crew.write(
        "../sign-ins/claude-code", ".credentials.json", json.dumps({"claudeAiOauth": account})
    )
    crew.write(GENERAL, "tools.toml", '[claude-code]\nconnection = "sign-in"')
    crew.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 100_000")
    await crew.start([plugin])
    assert "could read its sign-in" in (await crew.ask("hello")).text
    await crew.stop()
    await crew.start([plugin], TAGMATE_UNCONFINED_AGENTS="claude-code")
    costly = engine.shell("true", usage=(90_000, 50))
    crew.model.script = [engine.sub_agent("Look."), Reply("Seen.", usage=(500, 2)), costly]
    await crew.ask("work")
    assert any("limit of 100,000" in reply.text for reply in crew.slack.replies(GENERAL))
    assert crew.model.headers[0]["authorization"] == "Bearer made-up"
    assert [row["host"] for row in crew.audit("host_used")] == [host]
    usage = crew.rows("SELECT * FROM usage ORDER BY id")
    assert len(usage) == len(crew.model.requests) == 3 and all(row["cost"] for row in usage)
    assert [(row["input"], row["estimated"]) for row in usage[1:]] == [(500, 1), (90_000, 0)]


async def test_it_is_stopped_past_its_memory_and_its_death_is_reported(crew, engine):
    await crew.start(TAGMATE_AGENT_MEMORY_MB=500)
    greedy = engine.shell("python -c \"import time; a = b'x' * 600_000_000; time.sleep(60)\"")
    crew.model.script = [greedy, engine.shell("kill -9 $CLAUDE_PID")]
    assert "more than 500 MB of memory" in (await crew.ask("grow")).text
    assert "ended before it had answered" in (await crew.ask("crash")).text
