"""What every provider must do, each through its real SDK."""

import asyncio
import json
from base64 import b64encode
from dataclasses import replace

import pytest

from tagmate.core.errors import ModelError
from tagmate.core.model import Image, Prompt, Response, Said, ToolCall, ToolResult, ToolSpec
from tests.fakes.model import Reply
from tests.fakes.providers import CACHED, SIGNATURE

KEYS = {
    "claude-sonnet-4-6": "ANTHROPIC",
    "responses:gpt-5.4": "OPENAI",
    "gpt-4o": "OPENAI",
    "azure/team-deployment": "AZURE_OPENAI",
    "azure/gpt-5.4": "AZURE_OPENAI",
    "gemini/gemini-3-flash-preview": "GEMINI",
    "groq/openai/gpt-oss-120b": "GROQ",
    "ollama/qwen3": None,
    "ollama-cloud/gpt-oss:120b": "OLLAMA",
    "vercel/anthropic/claude-sonnet-4.6": "AI_GATEWAY",
    "openrouter/anthropic/claude-sonnet-4.6": "OPENROUTER",
    "compatible/qwen3": "COMPATIBLE",
}
APIS = ["claude-sonnet-4-6", "responses:gpt-5.4", "gemini/gemini-3-flash-preview"]
SIGNING = [*APIS, "vercel/anthropic/claude-sonnet-4.6", "openrouter/anthropic/claude-sonnet-4.6"]
APIS += ["groq/openai/gpt-oss-120b", "compatible/qwen3"]
every_provider = pytest.mark.parametrize("name", KEYS)
every_api = pytest.mark.parametrize("name", APIS)
LOOK_UP = ToolSpec("look_up", "Finds.", {"type": "object", "properties": {"q": {"type": "string"}}})
QUESTION = Said("When is the launch?")
CALLING = Reply("Checking.", [("look_up", {"q": "a"}), ("look_up", {"q": "b"})], "Let me ponder.")


async def ask(model, *items, on_text=lambda piece: None, **options):
    prompt = Prompt("Be brief.", items or (QUESTION,), (LOOK_UP,), **options)
    return await model.request(prompt, on_text)


def results(response):
    return [ToolResult(call.id, call.name, f"found {call.arguments}") for call in response.calls]


def sent(server):
    return json.dumps(server.requests[-1])


async def failure(model):
    with pytest.raises(ModelError) as caught:
        await ask(model)
    return caught.value


@every_provider
async def test_streams_text_without_reasoning_and_counts_cached_input(server, connect, name):
    server.script = [Reply("On Friday 🚀.", reasoning="Hmm.", usage=(100, 7), model="served-1")]
    pieces = []
    response = await ask(await connect(name), on_text=pieces.append, max_output=777)
    assert response.text == "".join(pieces) == "On Friday 🚀."
    assert len(list(filter(None, pieces))) > 1
    usage = response.usage
    assert (usage.input, usage.output, usage.cache_read) == (100, 7, CACHED)
    assert (response.model, response.truncated) == ("served-1", False)
    assert "Friday" not in response.native
    assert len(server.requests) == 1
    assert 'okens": 777' in sent(server)
    assert "Be brief." in sent(server)


@every_provider
async def test_tool_round_trip_returns_signed_reasoning(server, connect, name):
    model = await connect(name)
    server.script = [CALLING]
    first = await ask(model, thinking="high")
    assert [json.loads(call.arguments) for call in first.calls] == [{"q": "a"}, {"q": "b"}]
    assert len({call.id for call in first.calls} - {""}) == 2
    second = await ask(model, QUESTION, first, *results(first), Said("And?"), thinking="high")
    assert (second.text, second.native) == ("Done.", "")
    assert sent(server).count("Checking.") == 1
    assert sent(server).count("found") == 2
    assert (SIGNATURE in sent(server)) == (name in [*SIGNING, "azure/gpt-5.4"])
    assert "<think" not in sent(server)


@every_api
async def test_takes_over_a_thread_from_any_other_provider(server, connect, name):
    items = [QUESTION]
    for other in {*APIS, *SIGNING} - {name}:
        server.script = [CALLING]
        response = await ask(await connect(other), *items, thinking="high")
        items += [response, *results(response)]
    odd = ToolCall("functions.look up:0|" + "x" * 80, "functions.look_up", '{"q": ')
    items += [Response("", (odd,)), ToolResult(odd.id, odd.name, "", failed=True)]
    items += [Response(" "), Said(""), Said("half an emoji \ud83d")]
    assert (await ask(await connect(name), *items, thinking="high")).text == "Done."
    assert SIGNATURE not in sent(server)
    assert "ponder" not in sent(server)


@pytest.mark.parametrize("name", SIGNING)
async def test_blanked_text_and_unreadable_reasoning_stay_out(server, connect, name):
    model = await connect(name)
    server.script = [CALLING]
    first = await ask(model, thinking="high")
    await ask(model, QUESTION, replace(first, text=""), *results(first), thinking="high")
    assert "Checking" not in sent(server)
    assert "ponder" not in sent(server)
    packed = json.loads(first.native)
    for native in (
        "",
        "{",
        "[]",
        json.dumps(packed | {"v": 2}),
        json.dumps(packed | {"data": [1]}),
    ):
        await ask(model, QUESTION, replace(first, native=native), *results(first), thinking="high")
        assert "Checking" in sent(server)
        assert SIGNATURE not in sent(server)


@every_api
@pytest.mark.parametrize("sees", [True, False])
async def test_images_are_sent_or_noted(server, connect, name, sees):
    model = await connect(name, LLM_IMAGES=str(sees))
    asked, found = Image("image/png", b"asked!"), Image("image/png", b"found!")
    calls = (ToolCall("a", "look_up", "{}"), ToolCall("b", "look_up", "{}"))
    answers = ToolResult("a", "look_up", "x", images=(found,)), ToolResult("b", "look_up", "y")
    await ask(model, Said("What is it?", (asked,)), Response("", calls), *answers)
    assert [b64encode(i.data).decode() in sent(server) for i in (asked, found)] == [sees, sees]
    assert sent(server).count("can't see it") == (0 if sees else 2)


@every_provider
async def test_credentials_come_from_the_settings_alone(server, connect, name, monkeypatch):
    for prefix in ("OPENAI", "ANTHROPIC", "GROQ", "GOOGLE", "GEMINI"):
        for suffix in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{prefix}_{suffix}", "ambient")
        monkeypatch.setenv(f"{prefix}_BASE_URL", f"{server.url}/ambient")
        monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Token: ambient")
    await ask(await connect(name))
    assert "ambient" not in f"{server.headers} {server.paths}"
    secrets = [value.split()[-1] for value in server.headers[0].values() if "secret" in value]
    assert secrets == ([f"secret-{KEYS[name].lower()}"] if KEYS[name] else [])


@every_api
async def test_errors_are_plain_and_never_retried(server, connect, name, capsys):
    model = await connect(name)
    variable = f"{KEYS[name]}_API_KEY"
    for status, said, shown, transient in [
        (401, "Incorrect key", variable, False),
        (400, "API key not valid.", variable, False),
        (404, "Nope", "has no model", False),
        (429, "insufficient_quota", "credit or quota", False),
        (400, "Your credit balance is too low", "credit or quota", False),
        (429, "Too many tokens, reduce the length", "limiting", True),
        (529, "Overloaded", "overloaded", True),
        (500, "Oops", "error of its own", True),
        (400, "prompt is too long: 9 > 8", "too long", False),
        (400, "This model's maximum context length is 8", "too long", False),
        (400, "content_policy_violation", "content rules", False),
        (400, "Something else", "HTTP 400", False),
    ]:
        server.requests.clear()
        body = {"error": {"message": f"{said} PAYLOAD {server.env[variable]}", "code": status}}
        server.script = [Reply(status=status, error_body=body, headers={"Retry-After": "7"})]
        error = await failure(model)
        assert shown in str(error)
        assert not {"PAYLOAD", "secret"} & set(str(error).replace("-", " ").split())
        assert (error.transient, error.overflow) == (transient, shown == "too long")
        assert error.retry_after == (7 if transient else None)
        assert (error.billed, error.__cause__, len(server.requests)) == (False, None, 1)
    assert "secret-" not in "".join(capsys.readouterr())


@every_api
async def test_a_stream_that_ends_early_is_never_an_answer(server, connect, name):
    model = await connect(name)
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    broken = [Reply("Half", cut=True), Reply("Half", finish=""), Reply(finish=""), Reply(cut=True)]
    for count, reply in enumerate([*broken, Reply("Half", error_body=overloaded)], 1):
        server.script = [reply]
        error = await failure(model)
        assert (error.transient, error.billed, len(server.requests)) == (True, True, count), reply


@every_api
async def test_the_output_limit_and_the_content_filter_are_reported(server, connect, name):
    model = await connect(name)
    server.script = [Reply("So far", finish="length"), Reply("So", finish="content_filter")]
    assert (await ask(model)).truncated
    if not name.startswith("groq"):  # Groq has no such finish reason.
        error = await failure(model)
        assert ("content rules" in str(error), error.transient, error.billed) == (True, False, True)


@every_api
async def test_a_server_that_is_down_bills_nothing(server, connect, name):
    model = await connect(name)
    await server.__aexit__()
    error = await failure(model)
    assert (error.transient, error.billed) == (True, False)
    assert "_BASE_URL" in str(error)


@every_api
async def test_cancelling_closes_the_stream(server, connect, name):
    model, heard = await connect(name), asyncio.Event()
    server.script = [Reply("Thinking aloud", hold=asyncio.Event())]
    request = asyncio.create_task(ask(model, on_text=lambda piece: piece and heard.set()))
    await heard.wait()
    request.cancel()
    with pytest.raises(asyncio.CancelledError):
        await request
    async with asyncio.timeout(10):
        while server.active:
            await asyncio.sleep(0.005)


@every_api
async def test_requests_run_side_by_side_and_reuse_connections(server, connect, name):
    model, together = await connect(name), asyncio.Barrier(110 if "compatible" in name else 8)

    async def respond(body):
        await together.wait()
        return "Done."

    await ask(model)
    server.connections.clear()
    server.respond = respond
    for _ in range(2):
        await asyncio.gather(*(ask(model) for _ in range(together.parties)))
    assert len(server.connections) == together.parties
