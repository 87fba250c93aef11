"""What an Ollama server says about its models."""

import re
from typing import Any

from tagmate.core.errors import ConfigError
from tagmate.models.base import DEFAULT_CONTEXT, Traits
from tagmate.models.catalog import Env, Route, base_url, cloud_refusal, token_count

# Ollama cuts longer prompts without a word, so never assume more than its smallest default.
LOCAL_CONTEXT = 4096


async def _ask(url: str, seconds: float, body: object = None, key: str = "") -> Any:
    """The JSON object at `url`, empty if it is something else, or None if nothing answers."""
    import aiohttp

    try:
        async with aiohttp.request(
            "POST" if body else "GET",
            url,
            json=body,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(total=seconds),
            allow_redirects=False,
        ) as response:
            answer = await response.json(content_type=None)
    except (aiohttp.ClientError, TimeoutError):
        return None
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


async def _listed(url: str) -> list[dict[str, Any]]:
    models = (await _ask(url, 1) or {}).get("models") or ()
    return [model for model in models if isinstance(model, dict) and model.get("name")]


async def local_ollama_models(env: Env) -> list[str]:
    """Names to put after "ollama/", of the chat models that run on that server itself."""
    try:
        models = await _listed(f"{base_url('ollama', env)}/api/tags")
    except ConfigError:
        return []
    names = [model["name"] for model in models if not model.get("remote_host")]
    return [name for name in names if not re.search("embed|[-:]cloud$", name)]


async def ollama_traits(route: Route, env: Env) -> Traits:
    shown = await _ask(f"{route.url}/api/show", 10, {"model": route.model}, route.key)
    local = route.provider == "ollama"
    if local and shown is None:
        raise ConfigError("Ollama does not answer. Run `ollama serve`, or set OLLAMA_BASE_URL.")
    shown = shown or {}
    if local and "not found" in str(shown.get("error")):
        raise ConfigError(f"Ollama has no such model. Run `ollama pull {route.model}`.")
    if local and shown.get("remote_host"):
        raise cloud_refusal(route.model)
    sizes = (v for k, v in (shown.get("model_info") or {}).items() if k.endswith(".context_length"))
    context = next(sizes, DEFAULT_CONTEXT)
    if local:
        context = min(context, await _served_context(route, shown, env))
    able = shown.get("capabilities") or ()
    traits = Traits(context=context, images="vision" in able, tools=not able or "tools" in able)
    if "thinking" not in able:
        return traits
    if "gpt-oss" in route.model:
        return traits.thinking("low", "medium", "high")
    return traits.thinking("off", "medium")  # The others have a switch, and no levels.


async def _served_context(route: Route, shown: dict[str, Any], env: Env) -> int:
    if fixed := re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE):
        return int(fixed[1])
    for model in await _listed(f"{route.url}/api/ps"):
        if model["name"] in (route.model, f"{route.model}:latest") and model.get("context_length"):
            return int(model["context_length"])
    return token_count(env, "OLLAMA_CONTEXT_LENGTH") or LOCAL_CONTEXT
