"""Which provider a model's name means, and which settings reach it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tagmate.core.errors import ConfigError

Env = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Provider:
    title: str
    key_variable: str
    url_variable: str
    url: str = ""  # Empty when there is no default.


PROVIDERS: Mapping[str, Provider] = {
    "anthropic": Provider(
        "Anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    ),
    "openai": Provider("OpenAI", "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "azure": Provider("Azure OpenAI", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
    "gemini": Provider(
        "Gemini", "GEMINI_API_KEY", "GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"
    ),
    "groq": Provider("Groq", "GROQ_API_KEY", "GROQ_BASE_URL", "https://api.groq.com"),
    "ollama": Provider("Ollama", "", "OLLAMA_BASE_URL", "http://127.0.0.1:11434"),
    "ollama-cloud": Provider(
        "Ollama Cloud", "OLLAMA_API_KEY", "OLLAMA_CLOUD_BASE_URL", "https://ollama.com"
    ),
    "vercel": Provider(
        "Vercel AI Gateway",
        "AI_GATEWAY_API_KEY",
        "AI_GATEWAY_BASE_URL",
        "https://ai-gateway.vercel.sh/v1",
    ),
    "openrouter": Provider(
        "OpenRouter", "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"
    ),
    "compatible": Provider("The model server", "COMPATIBLE_API_KEY", "COMPATIBLE_BASE_URL"),
}
GATEWAYS = ("vercel", "openrouter")
# Coding agents, which are named as providers are, and whose models each one uses.
AGENTS = {"claude-code": "anthropic", "codex": "openai"}
BARE_NAMES = {"claude-": "anthropic", r"gpt-\d|chatgpt-|o\d(-|$)": "openai", "gemini-": "gemini"}

# Behind a gateway the vendor stays the same too, so background work reaches nobody new.
CHEAPER = {
    r"anthropic/claude-(?!.*haiku)": "anthropic/claude-haiku-4-5",
    r"openai/(gpt-4|chatgpt-)(?!.*(mini|nano))": "openai/gpt-4o-mini",
    r"openai/(gpt-[5-9]|o\d)(?!.*(mini|nano|luna))": "openai/gpt-5.4-mini",
    r"gemini/gemini-2\.5(?!.*lite)": "gemini/gemini-2.5-flash-lite",
    r"gemini/gemini-[3-9](?!.*lite)": "gemini/gemini-3.1-flash-lite",
    r"groq/llama-3\.3-70b": "groq/llama-3.1-8b-instant",
    r"groq/openai/gpt-oss-120b": "groq/openai/gpt-oss-20b",
    r"openrouter/anthropic/(?!.*haiku)": "openrouter/anthropic/claude-haiku-4.5",
    r"vercel/anthropic/(?!.*haiku)": "vercel/anthropic/claude-haiku-4.5",
}


@dataclass(frozen=True, slots=True)
class Route:
    """Where one model's requests go."""

    provider: str
    model: str
    title: str
    url: str = field(repr=False)
    key: str = field(repr=False)
    official: bool  # The provider's own address, not a proxy or a look-alike.
    api: str = ""  # "chat", "responses", or empty to choose by provider and model.
    api_version: str = ""
    context_tokens: int | None = None
    sees_images: bool | None = None

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"


def agent_of(name: str | None) -> str:
    """The coding agent that a model's name means, if any."""
    prefix = (name or "").strip().partition("/")[0].lower()
    return prefix if prefix in AGENTS else ""


def split_name(name: str) -> tuple[str, str]:
    """Only a coding agent can be named without a model."""
    name = name.strip()
    prefix, slash, model = name.partition("/")
    if re.fullmatch(r"[\w./:@~+-]{1,200}", name, re.ASCII) and ".." not in name:
        if agent_of(name) or (slash and model and prefix.lower() in PROVIDERS):
            return prefix.lower(), model
        for pattern, provider in BARE_NAMES.items():
            if not slash and re.match(pattern, name.lower()):
                return provider, name.lower()
    raise ConfigError(
        f"{name[:80]!r} names no model. Write provider/model, as in anthropic/claude-sonnet-4-6. "
        f"The providers are {', '.join(PROVIDERS)}. The coding agents are {', '.join(AGENTS)}."
    )


def provider_of(name: str) -> str:
    return split_name(name)[0]


def setting(env: Env, variable: str) -> str:
    return env.get(variable, "").strip()


def base_url(provider: str, env: Env) -> str:
    entry = PROVIDERS[provider]
    url = (setting(env, entry.url_variable) or entry.url).rstrip("/")
    if not url:
        raise ConfigError(f"Set {entry.url_variable} to use {provider}/ models.")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or "@" in parts.netloc or len(url.split()) > 1:
        raise ConfigError(
            f"{entry.url_variable} must be an address that starts with http:// or https://, "
            "with no query or password in it."
        )
    if provider == "ollama" and f".{parts.hostname}".rstrip(".").endswith(".ollama.com"):
        raise ConfigError(
            "OLLAMA_BASE_URL points at Ollama Cloud, and ollama/ is for your own server. "
            "Unset it, or write ollama-cloud/MODEL and set OLLAMA_API_KEY."
        )
    # People paste these with or without the path that the client adds.
    added = {
        "ollama": "/v1|/api",
        "ollama-cloud": "/v1|/api",
        "anthropic": "/v1",
        "gemini": "/v1beta",
        "groq": "/openai/v1",
        "azure": "/openai(/v1)?",
    }
    path = re.sub(f"({added.get(provider, '/chat/completions')})$", "", parts.path)
    return parts._replace(path=path).geturl()


def cloud_refusal(model: str) -> ConfigError:
    return ConfigError(
        f"Ollama would send ollama/{model} to its cloud, and ollama/ is for local models. "
        "To use the cloud, write ollama-cloud/MODEL and set OLLAMA_API_KEY."
    )


def token_count(env: Env, variable: str) -> int | None:
    if not (text := re.sub("[,_]", "", setting(env, variable))):
        return None
    if not re.fullmatch("[0-9]{4,9}", text) or int(text) < 1024:
        raise ConfigError(f"{variable} must be a whole number of tokens, at least 1024.")
    return int(text)


def _choice(env: Env, variable: str, *choices: str) -> str:
    value = setting(env, variable).lower()
    if value and value not in choices:
        raise ConfigError(f"{variable} must be {' or '.join(choices)}.")
    return value


def route_to(name: str, env: Env) -> Route:
    provider, model = split_name(name)
    if provider in AGENTS:
        raise ConfigError(f"{provider} is a coding agent, so it can only be a channel's `model`.")
    entry = PROVIDERS[provider]
    url = base_url(provider, env)
    official = urlsplit(url).hostname == urlsplit(entry.url).hostname
    own_server = provider == "compatible" or (provider == "openai" and not official)
    key = setting(env, entry.key_variable)
    if not key and entry.key_variable and not own_server:
        raise ConfigError(f"Set {entry.key_variable} to use {provider}/{model}.")
    if not re.fullmatch("[!-~]*", key):
        raise ConfigError(f"{entry.key_variable} has a space or a stray character in it.")
    if provider == "ollama" and model.lower().endswith(("-cloud", ":cloud")):
        raise cloud_refusal(model)
    if provider in GATEWAYS and "/" not in model:
        raise ConfigError(f"Name the model's maker too, as in {provider}/openai/gpt-4o.")
    return Route(
        provider,
        model,
        PROVIDERS["compatible"].title if own_server else entry.title,
        url,
        key,
        official,
        api=_choice(env, "OPENAI_API", "chat", "responses") if provider == "openai" else "",
        api_version=setting(env, "AZURE_OPENAI_API_VERSION") if provider == "azure" else "",
        context_tokens=token_count(env, "LLM_CONTEXT_TOKENS"),
        sees_images={"true": True, "false": False}.get(_choice(env, "LLM_IMAGES", "true", "false")),
    )


def cheaper_than(name: str, env: Env) -> str:
    try:
        route = route_to(name, env)
    except ConfigError:
        return name  # Asking for the model itself says what is wrong.
    if not route.official:
        return name  # A proxy may serve nothing else.
    return next((to for pattern, to in CHEAPER.items() if re.match(pattern, route.name)), name)
