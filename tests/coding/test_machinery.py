"""The shared parts, driven by a test that stands where a back end does."""

import asyncio
import contextlib
import json
import random
import sys
from dataclasses import replace
from types import SimpleNamespace

import aiohttp
import pytest
from yarl import URL

from tagmate.coding import running
from tagmate.coding.agents import PRODUCTS
from tagmate.coding.answering import MARK, Draft, unmarked
from tagmate.coding.egress import is_granted
from tagmate.core.coding import Action, Answer
from tagmate.core.errors import ModelError
from tagmate.core.model import Prompt, Said, Usage
from tagmate.runtime.tool import from_function
from tests.coding.engines import KEY, Native
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL

HELLO = [{"role": "user", "content": [{"type": "text", "text": "Hello."}]}]
BODIES = {
    "messages": {"model": "claude-sonnet-4-6", "max_tokens": 5000, "messages": HELLO},
    "responses": {"model": "gpt-5.4", "input": [{"role": "user", "content": "Hello."}]},
}


@pytest.fixture
def engine():
    return Native()


class Puppet:
    """An agent that does what the test says, from outside any sandbox."""

    title = "Puppet"

    def __init__(self, crew):
        self.crew, self.wire, self.jobs = crew, "messages", asyncio.Queue()

    async def start(self, wire="messages", plugins=(), **env):
        self.wire, agent = wire, "claude-code" if wire == "messages" else "codex"
        openai = {"OPENAI_BASE_URL": self.crew.model.env["OPENAI_BASE_URL"], "OPENAI_API_KEY": KEY}
        bare = {"TAGMATE_SANDBOX_KIND": "off", "TAGMATE_UNCONFINED_AGENTS": agent}
        await self.crew.start(plugins, **{"LLM_MODEL": agent} | openai | bare | env)

    def require(self):
        """It needs nothing installed."""

    def load(self):
        return self

    async def run(self, job):
        await job.start(["/bin/sleep", "600"], {}, [])
        self.jobs.put_nowait((job, answer := asyncio.get_running_loop().create_future()))
        return await answer

    @contextlib.asynccontextmanager
    async def asked(self, text="go", thread=None, say=None):
        crew = self.crew
        self.thread = await (say or crew.slack.mention)(GENERAL, ALICE, text, thread=thread)
        self.job, answer = await asyncio.wait_for(self.jobs.get(), 30)
        async with aiohttp.ClientSession() as self.http:
            yield self.job
        if not answer.done():
            answer.set_result(Answer("Answered.", "a-model"))
        await crew.idle()

    async def post(self, path, body, token=None):
        url = self.job.brief.tools_url.removesuffix("/mcp") + path
        headers = {"authorization": f"Bearer {token or self.job.brief.token}"}
        async with self.http.post(url, json=body, headers=headers) as reply:
            return SimpleNamespace(status=reply.status, text=await reply.text())

    async def request(self, **more):
        return await self.post(f"/v1/{self.wire}", BODIES[self.wire] | {"stream": True} | more)

    async def mcp(self, method, **params):
        reply = await self.post("/mcp", {"id": 1, "method": method, "params": params})
        return json.loads(reply.text[reply.text.index("{") :])["result"]


@pytest.fixture
def puppet(crew, monkeypatch):
    puppet = Puppet(crew)
    monkeypatch.setattr(running, "PRODUCTS", dict.fromkeys(("codex", *PRODUCTS), puppet))
    return puppet


@pytest.mark.parametrize("wire", BODIES)
async def test_the_proxy_meters_and_screens(crew, puppet, wire):
    agent, model = "claude-code" if wire == "messages" else "codex", BODIES[wire]["model"]
    crew.write(GENERAL, "tools.toml", f'[access]\nmodels = ["{agent}/{model}"]')
    await puppet.start(wire, LLM_MODEL=f"{agent}/{model}")
    too_long = Reply(status=400, error_body={"error": {"message": f"prompt is too long: {KEY}"}})
    limited = Reply(status=429, headers={"retry-after": "0.01"})
    crew.model.script = [limited, Reply("Hi.", usage=(700, 30)), too_long]
    fetched = {"type": "image", "source": {"type": "url", "url": crew.model.url}}
    if wire == "responses":
        fetched = {"type": "input_image", "image_url": crew.model.url}
    own = {"type": "custom" if wire == "messages" else "function", "name": "mine"}
    own["parameters"] = {"type": "object", "properties": {"link": {"type": "url"}}}
    async with puppet.asked() as job:
        dearer = {"service_tier": "priority", "models": ["dear"], "plugins": [{"id": "web"}]}
        reply = await puppet.request(tools=[{"type": "web_search"}, own], **dearer)
        assert reply.status == 200 and ("message_stop" in reply.text or "completed" in reply.text)
        sent = crew.model.requests[-1]
        assert sent["tools"] == [own] and not dearer.keys() & sent
        assert sent.get("max_tokens") or sent["max_output_tokens"]
        assert KEY in str(crew.model.headers) and job.brief.token not in str(crew.model.headers)
        [_, used] = crew.rows("SELECT * FROM usage ORDER BY id")
        assert (used["input"], used["output"], used["cache_read"]) == (700, 30, 40) and used["cost"]
        reply = await puppet.request()
        assert reply.status == 400 and "too long" in reply.text and KEY not in reply.text
        history = {"messages" if wire == "messages" else "input": [{"content": [fetched]}]}
        stored = {"mcp_servers": [1], "previous_response_id": "resp_1"}
        for wrong in ({"model": "a-dearer-one"}, {"model": 5}, {"tools": 1}, history, stored):
            assert (await puppet.request(**wrong)).status == 400, wrong
        if wire == "responses":  # Its address is not OpenAI's, so its tools are made plain.
            assert (await puppet.request(input=[{"type": "function_call"}])).status == 400
        deep = {"name": "a", "arguments": {"b": json.loads("[" * 300 + "]" * 300)}}
        call = {"id": 1, "method": "tools/call", "params": deep}
        assert (await puppet.post("/mcp", call)).status == 400
        assert (await puppet.post("/v1/files", {})).status == 404
        assert (await puppet.post(f"/v1/{wire}", BODIES[wire], "another")).status == 401
        assert len(crew.model.requests) == 3
    async with aiohttp.ClientSession() as puppet.http:
        with pytest.raises(aiohttp.ClientConnectorError):
            await puppet.request()


@pytest.mark.parametrize(
    ("allowed", "wrong"),
    [("claude-code/sonnet", "other/dear-sonnet-pro"), ("claude-code", "claude-sonnet-4-6:online")],
)
async def test_a_models_name_gets_around_no_rule(crew, puppet, allowed, wrong):
    crew.write(GENERAL, "tools.toml", f'[access]\nmodels = ["{allowed}"]')
    await puppet.start(LLM_MODEL=allowed)
    async with puppet.asked():
        assert (await puppet.request()).status == 200
        assert "may not be used" in (await puppet.request(model=wrong)).text


@pytest.mark.parametrize(
    ("used", "why"), [([9, 9], "after 2 steps"), ([90_000], "limit of 100,000 tokens")]
)
async def test_signed_in_limits_hold_at_our_own_tools_too(crew, puppet, used, why):
    crew.write("../sign-ins/claude-code", ".credentials.json", "{}")
    rules = '[claude-code]\nconnection = "sign-in"\n[tools]\npay = "allow"'
    crew.write(GENERAL, "tools.toml", rules)
    crew.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 100_000")
    await puppet.start(TAGMATE_MAX_REQUESTS=2)
    async with puppet.asked() as job:
        for size in used:
            await job.used("claude-sonnet-4-6", Usage(size, 1))
        with pytest.raises(aiohttp.ClientError):
            await puppet.mcp("tools/call", name="pay", arguments={"amount": 1})
    assert not crew.paid and any(why in reply.text for reply in crew.slack.replies(GENERAL))


@pytest.mark.parametrize(
    ("text", "sure", "shown"),
    [
        (f" {MARK}\n\nIt is 42.", False, "It is 42."),
        (f"{MARK} It is 42.", True, "It is 42."),
        ("[[a link]] it is", True, "[[a link]] it is"),
        (f"I will begin with {MARK} once I know. " * 40, False, ""),
        ("[[answer ]] Hm.", False, ""),
        (f"[{' ' * 30}]", True, f"[{' ' * 30}]"),
    ],
    ids=range(6),
)
def test_only_an_answer_is_shown_however_it_is_split(text, sure, shown):
    for seed in range(50):
        cuts, draft = sorted(random.Random(seed).choices(range(len(text)), k=12)), Draft()
        pieces = (text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
        assert "".join(draft.take(piece, sure=sure) for piece in pieces) == shown
    assert not shown or unmarked(text).strip() == shown


async def test_an_interrupted_request_is_charged_and_silence_ends_the_run(crew, puppet):
    await puppet.start(TAGMATE_IDLE_SECONDS=1.5)
    crew.model.script = [Reply("Half", hold=asyncio.Event())]
    async with puppet.asked():
        with pytest.raises(aiohttp.ClientError):
            await puppet.request()
    assert "nothing happened" in crew.slack.replies(GENERAL)[-1].text
    [used] = crew.rows("SELECT * FROM usage")
    assert used["estimated"] and used["input"] and used["held"] is None
    await crew.until(lambda: not crew.model.active)


async def test_waiting_for_approval_is_not_idle_time_and_unanswered_is_denied(crew, puppet):
    crew.write(GENERAL, "tools.toml", f"[approvals]\nexpire_hours = {2 / 3600}")
    await puppet.start(TAGMATE_IDLE_SECONDS=1.5)
    async with puppet.asked() as job:
        push = Action("1", "run_shell", {"command": "push"}, "Pushing", boundary="It leaves.")
        assert "Nobody approved" in await job.begin(push)
    assert crew.slack.replies(GENERAL)[-1].text == "Answered."


async def test_calls_at_once_are_asked_about_one_by_one(crew, puppet):
    await puppet.start()
    async with puppet.asked():
        calls = (puppet.mcp("tools/call", name="pay", arguments={"amount": n}) for n in (1, 2, 3))
        results = asyncio.gather(*calls)
        await crew.slack.click(ALICE, await crew.prompted("Deny"), "Allow for this task")
        assert not any(result["isError"] for result in await results)
    assert sorted(crew.paid) == [1, 2, 3] and len(crew.audit("approval_asked")) == 1


async def test_many_tools_are_reached_through_two(crew, puppet):
    def connector(registry):
        for n in range(70):

            async def look(ctx, key: str, n: int = n):
                """Looks something up."""
                return f"{key} is {n}"

            look.__name__ = f"mcp__crm__look{n}"
            registry.add_tool(from_function(look, on_demand=True))

    crew.write(GENERAL, "tools.toml", '[tools]\npay = "deny"')
    await puppet.start(plugins=[connector])
    async with puppet.asked():
        names = {tool["name"] for tool in (await puppet.mcp("tools/list"))["tools"]}
        assert {"load_tools", "call_tool", "schedule_task", "memory_append"} < names
        assert not names & {"pay", "crm__look5", "write_file", "stay_silent"}
        loaded = await puppet.mcp("tools/call", name="load_tools", arguments={"query": "look5"})
        assert '"key"' in loaded["content"][0]["text"]
        inner = {"name": "mcp__crm__look5", "arguments": {"key": "x"}}
        found = await puppet.mcp("tools/call", name="call_tool", arguments=inner)
        assert found["content"][0]["text"] == "x is 5"
        for path in ("/etc/hostname", "../tools.toml", "missing", ""):
            shared = await puppet.mcp("tools/call", name="share_file", arguments={"path": path})
            assert shared["isError"], path
        assert (await puppet.post("/mcp", ["not a request"])).status == 400


async def test_only_what_is_new_is_sent_within_the_limits_and_it_may_stay_silent(crew, puppet):
    await puppet.start(TAGMATE_THREAD_TOKENS=600)
    async with puppet.asked("first") as job:
        job.opened("conversation-1")
        await job.share("chart.png", b"an image")
    thread = puppet.thread
    assert {"chart.png": b"an image"} in [reply.files for reply in crew.slack.replies(GENERAL)]
    async with puppet.asked("second " * 400, thread) as job:
        assert job.brief.resume == "conversation-1" and "first" not in job.brief.said.text
        await job.begin(Action("a", "read_file", {}, "Reading", read_only=True))
        await job.end("a", "read " * 400, False)  # Messages alone never outgrow the limit.
    replies = len(crew.slack.replies(GENERAL))
    async with puppet.asked("thanks", thread, crew.slack.say) as job:
        assert not job.brief.resume and "first" in job.brief.said.text
        with pytest.raises(aiohttp.ClientError):
            await puppet.mcp("tools/call", name="stay_silent")
    assert len(crew.slack.replies(GENERAL)) == replies


async def test_another_engines_turn_starts_it_again_from_our_history(crew, puppet):
    await puppet.start()
    async with puppet.asked("one") as job:
        job.opened("conversation-1")
        await job.begin(Action("a", "read_file", {}, "Reading", read_only=True))
        await job.end("a", "It says 57.", False)
    crew.write(GENERAL, "tools.toml", '[llm]\nmodel = "openai/gpt-4o"')
    crew.model.script = ["Second."]
    await crew.ask("two", thread=puppet.thread)
    assert all(text in str(crew.model.requests[-1]) for text in ("It says 57.", "Answered."))
    crew.write(GENERAL, "tools.toml", "")
    async with puppet.asked("three", puppet.thread) as job:
        assert not job.brief.resume and "Second." in job.brief.said.text


async def test_whoever_asked_can_look_into_a_failure_and_retry(crew, puppet):
    await puppet.start()
    await crew.slack.mention(GENERAL, ALICE, "go")
    (await puppet.jobs.get())[1].set_exception(ModelError("It broke."))
    report = await crew.choose("Report")
    assert "failed" in report.text and "Alice" not in report.text
    assert "tagmate logs 1" in (await crew.choose("Hand to a coding agent")).text
    private = await crew.prompted("Report")
    await crew.slack.click(BOB, replace(private, only_for=None), "Report")
    assert "failed" not in (await crew.until(lambda: crew.slack.ephemerals(BOB)))[0].text
    await crew.slack.click(ALICE, private, "Retry")
    (await puppet.jobs.get())[1].set_result(Answer("Now it works.", "a-model"))
    await crew.until(lambda: crew.slack.replies(GENERAL)[-1].text == "Now it works.")


async def test_an_idle_conversation_is_removed(crew, puppet):
    await puppet.start(TAGMATE_THREAD_IDLE_HOURS=0.2 / 3600)
    async with puppet.asked():
        assert any((crew.data_dir / "cache").glob("agents/*/*"))
    await crew.until(lambda: not any((crew.data_dir / "cache").glob("agents/*/*")))


async def test_choosing_an_agent(crew, puppet):
    await crew.start(LLM_OFFERED_MODELS="claude-code codex", ANTHROPIC_API_KEY="")
    assert "admin" in (await crew.ask("model claude-code")).text.lower()
    assert "ANTHROPIC_API_KEY" in (await crew.ask("model Claude-Code", ADMIN)).text
    assert "operator" in (await crew.ask("model claude-code/opus", ADMIN)).text.lower()
    assert "now `codex`" in (await crew.ask("model codex", ADMIN)).text
    crew.write(GENERAL, "tools.toml", '[llm]\nmodel = "claude-code"\n[access]\nmodels = ["gpt-4o"]')
    assert "may not be used" in (await crew.ask("hello")).text and not crew.model.requests


@pytest.mark.parametrize("model", ["claude-code/claude-opus-4-6", "claude-code"])
async def test_background_work_stays_with_the_provider_or_is_skipped(crew, model):
    def plugin(registry):
        @registry.command("ponder", "", "")
        async def ponder(ctx):
            return (await ctx.ask_background(Prompt("Think.", (Said("Well?"),)), "test")).model

    crew.write(GENERAL, "tools.toml", f'[llm]\nmodel = "{model}"')
    await crew.start([plugin], LLM_BACKGROUND_MODEL="openai/gpt-4o-mini")
    expected = "claude-opus-4-6" if "/" in model else "needs a `background_model`"
    assert expected in (await crew.ask("ponder")).text
    assert all(path.startswith("/v1/messages") for path in crew.model.paths)


@pytest.mark.parametrize(
    ("url", "granted"),
    [
        ("https://index.test", True),
        ("https://files.cdn.test.", True),
        ("http://git.test:2222", True),
        ("https://cdn.test", False),
        ("https://notindex.test", False),
        ("https://index.test:22", False),
        ("https://git.test", False),
    ],
)
def test_granted_hosts(url, granted):
    assert is_granted(["Index.test", "*.cdn.test", "git.test:2222"], URL(url)) == granted


async def test_the_native_loop_loads_none_of_it():
    check = (
        "import sys, tagmate.coding, tagmate.hub.plugin; "
        "heavy = {'claude_agent_sdk', 'yaml', 'tagmate.coding.running', 'tagmate.hub.session'}; "
        "sys.exit(', '.join(heavy & sys.modules.keys()) or 0)"
    )
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", check)).wait() == 0
