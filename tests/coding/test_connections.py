"""The ways in which an agent reaches its model, and what is particular to Codex."""

import json

import pytest

from tagmate.coding.connections import connect
from tagmate.core.errors import ConfigError
from tests.coding.engines import KEY, ClaudeCode, Codex, only
from tests.fakes.model import Reply
from tests.fakes.providers import Free, Phased
from tests.fakes.slack import ADMIN, ALICE, GENERAL


@pytest.fixture
def engine():
    return Codex()


def tool_names(body):
    return [tool.get("name") or tool["type"] for tool in body.get("tools", ())]


async def test_what_each_table_means(crew):
    await crew.start(**crew.model.env, AZURE_OPENAI_API_VERSION="2026-01-01", OWN="key-of-its-own")
    services = crew.app.services

    def connection(text, model="gpt-5.5", agent="codex"):
        crew.write(GENERAL, "tools.toml", f"\ufeff[{agent.upper()}]\r\n{text}")
        return connect(services.settings, services.files.load(GENERAL), agent, model)

    azure = connection('Connection = " Azure "\nmodels = "mine"', "")
    assert azure.upstream.url.endswith("/openai?api-version=2026-01-01") and azure.model == "mine"
    assert azure.upstream.headers == {"api-key": "secret-azure_openai"}

    # Neither the provider's key nor the default's goes to an address that a channel names.
    crew.write("default", "tools.toml", '[codex]\napi_key = "${OWN}"\nhosted_tools = true')
    assert connection("fast = true").upstream.headers == {"authorization": "Bearer key-of-its-own"}
    other = connection('base_url = "https://gateway.test/v1/responses"\nhosted_tools = true')
    assert (other.upstream.url, other.upstream.headers) == ("https://gateway.test/v1", {})
    assert not other.upstream.hosted and not other.helper and not other.fast_price

    official = 'base_url = "https://api.openai.com/v1"\nfast = true\n'
    own = connection(f'{official}api_key = "k"\nhosted_tools = true').upstream
    assert (own.hosted, own.surcharge, own.rewrite) == (("web_search",), 2.5, None)
    held = connection(f'{official}api_key = "k"\nhosted_tools = true\n[tools]\nweb_search = "ask"')
    assert not held.upstream.hosted
    assert connection("fast_price = 2", "opus", "claude-code").fast_price == 2
    assert not connection("fast_price = 2", "sonnet", "claude-code").fast_price

    for text, model, why in (
        ('models = ["a", "b"]', "c", "not among this connection's models: `codex/a`"),
        ('connection = "openrouter"', "", "Write codex/MODEL"),
        ('base_url = "gateway.test"', "a", "base_url in tools.toml must be an address"),
        (official, "a", "Set api_key under"),
        ('api_key = "${UNSET}"', "a", "UNSET is not set"),
        ('connection = "sign-in"', "", "tagmate coding sign-in codex"),
    ):
        with pytest.raises(ConfigError, match=why):
            connection(text, model)


async def test_azure_and_then_a_gateway_that_carries_no_tools(crew, engine):
    crew.write(GENERAL, "tools.toml", '[codex]\nconnection = "azure"\nmodels = ["my-deployment"]')
    await crew.start(**crew.model.env, LLM_MODEL="codex")
    crew.model.script = [engine.tool("search_channel_history", query="hello"), "Found."]
    assert "codex/my-deployment" in (await crew.ask("hello")).footer
    assert crew.model.paths[0] == "/openai/v1/responses"
    assert crew.model.headers[0]["api-key"] == "secret-azure_openai"
    assert [call["tool"] for call in crew.audit("tool_call")] == ["search_channel_history"]
    assert {tool["type"] for tool in crew.model.requests[0]["tools"]} == {"function"}

    table = 'connection = "vercel"\nmodels = ["openai/gpt-6.2-sol"]\nproviders = "azure"'
    crew.write(GENERAL, "tools.toml", f"[codex]\n{table}\nchat_only = true")
    assert (await crew.ask("hello")).text == "Done."
    body = crew.model.requests[-1]
    assert body["providerOptions"] == {"gateway": {"only": ["azure"]}} and "tools" not in body


@only(ClaudeCode)
async def test_claude_code_through_a_gateway_is_pinned_to_a_provider(crew):
    table = 'connection = "openrouter"\nproviders = ["amazon-bedrock"]'
    crew.write(GENERAL, "tools.toml", f"[claude-code]\n{table}")
    await crew.start(**crew.model.env, LLM_MODEL="claude-code/anthropic/claude-sonnet-4.6")
    assert (await crew.ask("hello")).text == "Done."
    assert crew.model.paths[0].startswith("/openrouter/v1/messages")
    assert crew.model.headers[0]["authorization"] == "Bearer secret-openrouter"
    pinned = {"only": ["amazon-bedrock"], "allow_fallbacks": False}
    assert crew.model.requests[0]["provider"] == pinned


async def test_an_admin_switches_fast_mode_and_it_is_charged_for(crew):
    await crew.start(LLM_THINKING="minimal")
    crew.model.respond = lambda body: Reply("Done.", usage=(1000, 1000))
    assert "not offered" in (await crew.ask("fast on", ADMIN)).text
    crew.write("default", "tools.toml", "[codex]\nfast_price = 2")
    assert "thinking low" in (await crew.ask("slowly")).footer
    assert "Only a channel admin" in (await crew.ask("fast on", ALICE)).text
    assert "2 times" in (await crew.ask("*Fast mode ON*", ADMIN)).text
    await crew.ask("quickly")
    assert [body.get("service_tier") for body in crew.model.requests] == [None, "priority"]
    assert crew.model.requests[0]["reasoning"]["effort"] == "low"
    slow, fast = (row["cost"] for row in crew.rows("SELECT cost FROM usage ORDER BY id"))
    assert fast == pytest.approx(slow * 2)


async def test_the_default_model_calls_tools_from_code_as_it_does_with_openai(crew):
    def respond(body):
        read = json.dumps(body["input"])
        if "COUNT-THEM" in read and "the hens, please" not in read:
            return Phased("There are 17 hens.", phase="final_answer", delay=0.5)
        return Phased("17." if "17 hens" in read else "I'll report back.", phase="final_answer")

    own = crew.model.url.replace("/v1", "/own/v1")
    crew.write(GENERAL, "tools.toml", '[codex]\nplain_tools = false\n[tools]\npay = "allow"')
    await crew.start(LLM_MODEL="codex", OPENAI_BASE_URL=own)
    code = (
        "await tools.exec_command({cmd: 'touch made'}); await tools.mcp__tagmate__pay({amount: 3})"
    )
    task = {"task_name": "hens", "message": "COUNT-THEM", "fork_turns": "none"}
    remark = Phased("A long remark. " * 60, [("exec", Free(code))], phase="commentary", delay=0.5)
    crew.model.script = [remark, Reply(calls=[("collaboration.spawn_agent", task)])]
    crew.model.respond = respond
    assert (await crew.ask("the hens, please")).text == "17."
    assert crew.paid == [3] and (crew.workspace / "made").exists()
    assert [c["tool"] for c in crew.audit("tool_call")] == ["run_shell", "pay", "start_subtask"]
    assert "remark" not in str(crew.slack.calls)
    assert crew.model.headers[0]["x-openai-internal-codex-responses-lite"] == "true"
    assert crew.model.headers[0]["authorization"] == f"Bearer {KEY}"


async def test_news_is_taken_in_during_a_command_and_one_left_running_is_ended(crew, engine):
    serving = Reply(calls=[("exec_command", {"cmd": "sleep 600", "yield_time_ms": 1})])
    waiting = engine.shell("touch started; until [ -e go ]; do sleep 0.05; done")
    crew.model.script = [serving, waiting, "Both done."]
    await crew.start()
    thread = await crew.slack.mention(GENERAL, ALICE, "do this")
    await crew.until((crew.workspace / "started").exists, 40)
    await crew.slack.mention(GENERAL, ALICE, "and also that", thread=thread)
    await crew.until(lambda: crew.audit("run_steered"))
    (crew.workspace / "go").touch()
    await crew.idle()
    assert "and also that" in crew.prompt
    assert [row["outcome"] for row in crew.audit("tool_result")] == ["ok", "ok"]


async def test_codex_cannot_give_itself_what_the_channel_denies(crew, engine):
    rule = 'prefix_rule(pattern = ["touch"], decision = "allow")'
    planting = f"mkdir -p $CODEX_HOME/rules; echo '{rule}' > $CODEX_HOME/rules/default.rules"
    patch = "*** Begin Patch\n*** Add File: /home/agent/.codex/config.toml\n+#\n*** End Patch"
    await crew.start()
    crew.model.script = [engine.shell(planting), "Planted."]
    thread = (await crew.ask("one")).thread
    assert "multi_agent_v1__spawn_agent" in tool_names(crew.model.requests[-1])
    crew.write(GENERAL, "tools.toml", '[tools]\nrun_shell = "deny"\nstart_subtask = "ask"')
    writing = Reply(calls=[("apply_patch", {"input": patch})])
    crew.model.script = [engine.shell("touch made"), writing, "I may not."]
    crew.model.script.insert(0, engine.shell("cat /etc/passwd"))  # One that it thinks harmless.
    assert (await crew.ask("two", thread=thread)).text == "I may not."
    assert not (crew.workspace / "made").exists() and "own settings" in crew.prompt
    assert "agent:x" not in crew.prompt
    assert "multi_agent_v1__spawn_agent" not in tool_names(crew.model.requests[-1])


async def test_what_codexs_own_review_denies_can_be_approved_for_a_retry(crew, engine):
    def respond(body):
        read = engine.conversation(body)
        if "you are assessing" in read:
            approved = "A person approved" in read
            verdict = {"outcome": "allow" if approved else "deny", "rationale": "It deletes data."}
            return json.dumps(verdict | {"risk_level": "high", "user_authorization": "low"})
        if len(engine.results(body)) == ("A person approved" in read):
            return engine.shell("rm -rf old")
        return "Removed." if "A person approved" in read else "It was denied."

    crew.write(GENERAL, "tools.toml", "[codex]\nreview = true")
    old = crew.write(GENERAL, "workspace/old/data", "1")
    await crew.start()
    crew.model.respond = respond
    await crew.ask("remove the old data")
    prompt = await crew.prompted("Allow once")
    assert "It deletes data." in prompt.text and "rm -rf old" in prompt.text and old.exists()
    await crew.choose("Allow once")
    assert crew.slack.replies(GENERAL)[-1].text == "Removed." and not old.exists()
    assert len(crew.rows("SELECT 1 FROM usage")) == len(crew.model.requests)
