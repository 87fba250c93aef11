"""What differs between providers: thinking, caching, prices, and servers' quirks."""

import json
import random

import pytest

from tagmate.core.model import Prompt, Response, Said, ToolCall, ToolResult, Usage
from tagmate.models.think_tags import ThinkFilter
from tests.fakes.model import Reply


async def ask(model, *items, **options):
    return await model.request(Prompt("Be brief.", items or (Said("Hi"),), **options), len)


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
@pytest.mark.parametrize(
    ("name", "wanted", "limit", "applied", "wire"),
    [
        ("claude-sonnet-4-6", "minimal", 9000, "low", '"effort": "low"'),
        ("claude-sonnet-4-6", "xhigh", 9000, "high", '"effort": "high"'),
        ("claude-sonnet-4-6", "off", 9000, "off", None),
        ("claude-sonnet-4-6", None, 9000, None, None),
        ("claude-fable-5-1", "high", 9000, "high", '"drop_block"'),
        ("claude-haiku-4-5", "high", 30_000, "high", '"budget_tokens": 16384'),
        ("claude-haiku-4-5", "high", 4000, "low", '"budget_tokens": 2048'),
        ("claude-haiku-4-5", "high", 900, "off", None),
        ("gpt-4o", "high", 9000, None, None),
        ("o3", "off", 9000, "low", '"reasoning_effort": "low"'),
        ("responses:o3", "xhigh", 9000, "high", '"effort": "high"'),
        ("responses:gpt-5.2", "off", 9000, "off", '"effort": "none"'),
        ("gemini/gemini-2.0-flash", "high", 9000, None, None),
        ("gemini/gemini-2.5-flash", "high", 4000, "low", 'udget": 2048'),
        ("gemini/gemini-2.5-pro", "off", 4000, "minimal", 'udget": 128'),
        ("gemini/gemini-2.5-flash-lite", "off", 4000, "off", 'udget": 0'),
        ("gemini/gemini-3-flash-preview", "off", 9000, "minimal", '"MINIMAL"'),
        ("groq/openai/gpt-oss-120b", "xhigh", 9000, "high", '"reasoning_effort": "high"'),
        ("groq/llama-3.3-70b-versatile", "high", 9000, None, None),
        ("ollama/qwen3", "off", 900, "off", '"reasoning_effort": "none"'),
        ("openrouter/anthropic/claude-sonnet-4.6", "high", 9000, "high", '{"effort": "high"}'),
        ("compatible/qwen3", "low", 9000, "low", '"reasoning_effort": "low"'),
    ],
)
async def test_thinking_levels(server, connect, name, wanted, limit, applied, wire):
    server.script = [Reply("Yes.", reasoning="Hmm." if wire else "")]
    response = await ask(await connect(name), thinking=wanted, max_output=limit)
    body = json.dumps(server.requests[0])
    assert response.thinking == applied
    assert f'okens": {limit}' in body
    assert wire in body if wire else not any(word in body for word in ("thinking", "effort"))


async def test_no_level_is_claimed_for_a_server_that_ignored_it(connect):
    assert (await ask(await connect("compatible/llama"), thinking="high")).thinking is None


async def test_budget_thinking_waits_for_the_end_of_another_models_turn(connect):
    call = Response("", (ToolCall("a", "look_up", "{}"),))
    items = Said("Hi"), call, ToolResult("a", "look_up", "x")
    model = await connect("claude-haiku-4-5")
    assert (await ask(model, *items, thinking="low")).thinking == "off"
    assert (await ask(model, *items, Response("Ok"), Said("?"), thinking="low")).thinking == "low"


@pytest.mark.parametrize("name", ["claude-sonnet-4-6", "openrouter/anthropic/claude-sonnet-4.6"])
async def test_four_cache_marks_at_most(server, connect, name):
    await ask(await connect(name), *(Said(f"part {n}", cache=True) for n in range(6)), Said("Now"))
    body = server.requests[0]
    blocks = body.get("system", []) + [b for m in body["messages"] for b in m["content"]]
    marked = [block["text"] for block in blocks if "cache_control" in block]
    assert marked == ["Be brief.", "part 0", "part 5", "Now"]


async def test_vercel_is_asked_to_cache_and_openai_to_store_nothing(server, connect):
    await ask(await connect("vercel/anthropic/claude-sonnet-4.6"))
    await ask(await connect("responses:gpt-5.4"))
    assert server.requests[0]["providerOptions"] == {"gateway": {"caching": "auto"}}
    assert server.requests[1]["store"] is False


async def test_roles_take_turns_for_local_templates(server, connect):
    items = Said("a", cache=True), Response(""), Said("b"), Response("c"), Response("d"), Said("e")
    await ask(await connect("ollama/llama3"), *items)
    assert [(m["role"], m["content"]) for m in server.requests[0]["messages"]] == [
        ("system", "Be brief."),
        ("user", "a\n\nb"),
        ("assistant", "c\n\nd"),
        ("user", "e"),
    ]


async def test_azure_with_an_api_version_uses_the_deployment_path(server, connect):
    await ask(await connect("azure/o3", AZURE_OPENAI_API_VERSION="2024-10-21"))
    assert server.paths == ["/openai/deployments/o3/chat/completions?api-version=2024-10-21"]


async def test_connections_to_llama_cpp_are_not_reused(server, connect):
    server.respond = lambda body: Reply("Yes.", headers={"Server": "llama.cpp"})
    model = await connect("compatible/x")
    for _ in range(3):
        await ask(model)
    assert len(server.connections) == 3


async def test_prices(server, connect):
    server.respond = lambda body: Reply("Yes.", usage=(1040, 100))
    dollars = (1000 * 3 + 40 * 0.3 + 100 * 15) / 1e6
    for name in ("claude-sonnet-4-6", "vercel/anthropic/claude-sonnet-4.6"):
        assert (await ask(await connect(name))).usage.cost == pytest.approx(dollars)
    for name in ("openai/home-made", "ollama/gpt-4o", "compatible/gpt-4o"):
        assert (await ask(await connect(name))).usage.cost is None
    server.script = [Reply("Yes.", usage={"prompt_tokens": 50, "cost": 0.25}), Reply(usage=False)]
    assert (await ask(await connect("openrouter/new/model"))).usage.cost == 0.25
    assert (await ask(await connect("gpt-4o"))).usage == Usage()


@pytest.mark.parametrize("head", [{"index": 0, "id": "call_0"}, {"index": 0}, {}])
async def test_whole_calls_with_repeated_or_missing_ids_stay_apart(server, connect, head):
    server.call_deltas = lambda _, name, text: [
        head | {"function": {"name": name, "arguments": text}}
    ]
    server.script = [Reply(calls=[("a", {"n": 1}), ("a", {"n": 2}), ("b", "")])]
    calls = (await ask(await connect("compatible/x"))).calls
    assert [(c.name, c.arguments) for c in calls] == [
        ("a", '{"n": 1}'),
        ("a", '{"n": 2}'),
        ("b", "{}"),
    ]
    assert len({call.id for call in calls}) == 3


@pytest.mark.parametrize("name", ["ollama/qwen3", "groq/qwen/qwen3-32b"])
async def test_think_tags_never_reach_the_chat(server, connect, name):
    server.script, pieces = ["<think>private</think>\n\nFriday."], []
    response = await (await connect(name)).request(Prompt("", (Said("Hi"),)), pieces.append)
    assert response.text == "".join(pieces)
    assert response.text.strip() == "Friday."


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\n<think>a </thin b</think>\n<think></think> Yes <think>", "Yes <think>"),
        ("<think>cut off by the limit", ""),
        ("<thin", "<thin"),
        ("    indented", "    indented"),
        ("[THINK]a[/THINK][link]", "[link]"),
    ],
)
def test_think_tags_wherever_the_stream_is_split(text, shown):
    rng = random.Random(1)
    for _ in range(100):
        cuts = sorted(rng.choices(range(len(text)), k=rng.randrange(20)))
        tags = ThinkFilter()
        pieces = [tags.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert "".join(pieces) + tags.finish() == shown
