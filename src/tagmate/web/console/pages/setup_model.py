"""Set-up: which model answers."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from tagmate.config.channels import DEFAULT
from tagmate.core.errors import ConfigError
from tagmate.models import local_ollama_models
from tagmate.models.catalog import PROVIDERS, split_name
from tagmate.web.console import connecting
from tagmate.web.console.gates import Operator
from tagmate.web.console.viewer import NotFound
from tagmate.web.console.views import done, page

router = APIRouter(include_in_schema=False)

Text = Annotated[str, Form()]

# In the order shown: what to call it, a model to start from, and where its keys come from.
_OFFERED = {
    "anthropic": ("Anthropic", "claude-sonnet-4-6", "https://console.anthropic.com/settings/keys"),
    "openai": ("OpenAI", "gpt-5.4", "https://platform.openai.com/api-keys"),
    "gemini": ("Gemini", "gemini-3-flash-preview", "https://aistudio.google.com/apikey"),
    "ollama": ("Ollama", "", ""),
    "openrouter": ("OpenRouter", "anthropic/claude-sonnet-4.6", "https://openrouter.ai/keys"),
    "groq": ("Groq", "llama-3.3-70b-versatile", "https://console.groq.com/keys"),
    "azure": ("Azure OpenAI", "", ""),
    "vercel": ("Vercel", "anthropic/claude-sonnet-4.6", ""),
    "ollama-cloud": ("Ollama Cloud", "gpt-oss:120b", "https://ollama.com/settings/keys"),
    "compatible": ("Own server", "", ""),
}


@router.get("/setup/model")
async def show(request: Request, viewer: Operator, provider: str = "") -> Response:
    services, env = viewer.services, viewer.services.settings.env
    try:
        in_use, model = split_name(services.settings.llm_model)
        overriding = services.files.load(DEFAULT).llm.model
    except ConfigError:
        in_use, model, overriding = "", "", None
    installed = await local_ollama_models(env)
    is_ready = not connecting.model_problem(services)
    if provider not in _OFFERED:
        first_choice = "ollama" if installed and not is_ready and "LLM_MODEL" not in env else in_use
        provider = first_choice if first_choice in _OFFERED else "anthropic"
    entry, (_, suggested, keys_at) = PROVIDERS[provider], _OFFERED[provider]
    url = env.get(entry.url_variable, "")
    return await page(
        request,
        "setup_model.html",
        offered={name: title for name, (title, _, _) in _OFFERED.items()},
        provider=provider,
        entry=entry,
        model=model if provider == in_use else suggested,
        keys_at=keys_at,
        has_key=entry.key_variable in env,
        url=services.clean(url),
        installed=[(name, name) for name in installed],
        in_use=in_use if is_ready else "",
        overriding=overriding if overriding != services.settings.llm_model else None,
    )


@router.post("/setup/model")
async def choose(
    request: Request,
    viewer: Operator,
    provider: Text = "",
    model: Text = "",
    key: Text = "",
    url: Text = "",
) -> Response:
    if provider not in _OFFERED:
        raise NotFound("There is no such provider.")
    is_first = bool(connecting.model_problem(viewer.services))
    name = await connecting.choose_model(request.state.console, viewer, provider, model, key, url)
    if is_first:
        return done(request, "/chat", f"{name} answered. Say hello.")
    return done(request, "/setup", f"{name} answered, and is now in use.")
