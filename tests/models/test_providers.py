import asyncio
import subprocess
import sys

import pytest

from tagmate.core.errors import ConfigError
from tagmate.core.model import Prompt, Said
from tagmate.models import Providers, local_ollama_models, provider_of

KEYS = {f"{name}_API_KEY": "k" for name in ("ANTHROPIC", "OPENAI", "GEMINI", "GROQ", "OPENROUTER")}


@pytest.mark.parametrize(
    ("name", "full"),
    [
        ("claude-sonnet-4-6", "anthropic/claude-sonnet-4-6"),
        (" GPT-4o\r\n", "openai/gpt-4o"),
        ("o3", "openai/o3"),
        ("Gemini/gemini-2.0-flash", "gemini/gemini-2.0-flash"),
        ("ollama/hf.co/Org/Model:Q4", "ollama/hf.co/Org/Model:Q4"),
        ("openrouter/openai/gpt-4o", "openrouter/openai/gpt-4o"),
    ],
)
def test_names(name, full):
    assert Providers(KEYS).check(name) == full
    assert provider_of(name) == full.split("/")[0]


@pytest.mark.parametrize(
    ("name", "env", "fix"),
    [
        ("llama3", KEYS, "provider/model"),
        ("gpt-oss:20b", KEYS, "provider/model"),
        ("openai/", KEYS, "provider/model"),
        ("gemini/../files", KEYS, "provider/model"),
        ("claude-sonnet-4-6", {}, "Set ANTHROPIC_API_KEY"),
        ("gpt-4o", {"OPENAI_BASE_URL": "https://api.openai.com/v1/"}, "Set OPENAI_API_KEY"),
        ("gpt-4o", {"OPENAI_BASE_URL": "localhost:8080"}, "OPENAI_BASE_URL must"),
        ("gpt-4o", {"OPENAI_API_KEY": "“sk”"}, "OPENAI_API_KEY has"),
        ("gpt-4o", KEYS | {"LLM_CONTEXT_TOKENS": "lots"}, "LLM_CONTEXT_TOKENS"),
        ("azure/x", {"AZURE_OPENAI_API_KEY": "k"}, "Set AZURE_OPENAI_ENDPOINT"),
        ("vercel/openai/gpt-4o", {}, "Set AI_GATEWAY_API_KEY"),
        ("openrouter/gpt-4o", KEYS, "maker"),
        ("compatible/x", KEYS, "Set COMPATIBLE_BASE_URL"),
        ("ollama-cloud/x", {}, "Set OLLAMA_API_KEY"),
        ("ollama/x", {"OLLAMA_BASE_URL": "https://Ollama.com./v1"}, "ollama-cloud/"),
        ("ollama/gpt-oss:120b-cloud", {}, "ollama-cloud/"),
    ],
)
def test_says_what_to_set(name, env, fix):
    with pytest.raises(ConfigError, match=fix):
        Providers(env).check(name)


def test_the_cheaper_model_stays_with_its_provider():
    cheaper = Providers(KEYS).cheaper
    assert cheaper("claude-sonnet-4-6") == "anthropic/claude-haiku-4-5"
    assert cheaper("gpt-4o") == "openai/gpt-4o-mini"
    for name in ("gpt-5-nano", "ollama/llama3", "openrouter/qwen/qwen3", "nonsense"):
        assert cheaper(name) == name
    assert Providers({"OPENAI_BASE_URL": "http://proxy.invalid"}).cheaper("gpt-4o") == "gpt-4o"


def test_checking_a_name_imports_no_sdk():
    code = "import sys, tagmate.models as m; m.Providers({}).check('ollama/x'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic_ai", "openai", "anthropic", "genai_prices", "aiohttp"} & set(loaded)


async def test_many_runs_share_one_load_even_if_the_first_stops(server):
    providers = Providers({"OPENAI_BASE_URL": server.url})
    runs = [asyncio.create_task(providers.get(n)) for n in ["gpt-4o", "openai/gpt-4o"] * 100]
    await asyncio.sleep(0)
    runs[0].cancel()
    (model,) = set(await asyncio.gather(*runs[1:]))
    await model.request(Prompt("", (Said("Hi"),)), len)
    await providers.close()
    assert "Authorization" not in server.headers[0]


async def test_limits(connect):
    haiku, small = (
        await connect("claude-haiku-4-5"),
        await connect("o3", LLM_CONTEXT_TOKENS="8,000"),
    )
    assert (haiku.context_window, haiku.sees_images) == (200_000, True)
    assert haiku.output_limit("off") == 8192
    assert haiku.traits.level_for("high", haiku.output_limit("high")) == "high"
    assert (small.context_window, small.output_limit("high")) == (8000, 2000)
    assert not (await connect("groq/llama-3.3-70b-versatile")).sees_images


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/", "/api"])
async def test_ollamas_address_as_people_write_it(server, connect, suffix):
    env = {"OLLAMA_BASE_URL": server.env["OLLAMA_BASE_URL"] + suffix}
    await (await connect("ollama/x", **env)).request(Prompt("", (Said("Hi"),)), len)
    assert server.paths == ["/v1/chat/completions"]


async def test_ollamas_context_is_what_it_serves_not_what_the_model_could_take(server, connect):
    server.ollama["show"] = {"model_info": {"llama.context_length": 131_072}}
    assert (await connect("ollama/x")).context_window == 4096
    assert (await connect("ollama/x", OLLAMA_CONTEXT_LENGTH="8192")).context_window == 8192
    server.ollama["ps"] = {"models": [{"name": "x:latest", "context_length": 32_768}]}
    assert (await connect("ollama/x")).context_window == 32_768
    server.ollama["show"]["parameters"] = "stop x\nnum_ctx     16384"
    assert (await connect("ollama/x")).context_window == 16_384
    assert (await connect("ollama-cloud/x")).context_window == 131_072


async def test_a_missing_or_remote_ollama_model_is_refused_until_it_is_local(server):
    providers = Providers(server.env)
    server.ollama["show"] = {"error": "model 'x' not found"}
    with pytest.raises(ConfigError, match="ollama pull x"):
        await providers.get("ollama/x")
    server.ollama["show"] = {"remote_host": "https://cloud.invalid"}
    with pytest.raises(ConfigError, match="ollama-cloud/"):
        await providers.get("ollama/x")
    server.ollama["show"] = {"capabilities": ["vision"]}
    assert (await providers.get("ollama/x")).sees_images
    await providers.close()


async def test_lists_local_chat_models(server):
    models = [{"name": "qwen3:8b"}, {"name": "nomic-embed-text"}, {"name": "x", "remote_host": "y"}]
    server.ollama["tags"] = {"models": models}
    assert await local_ollama_models(server.env) == ["qwen3:8b"]
    await server.__aexit__()
    assert await local_ollama_models(server.env) == []
