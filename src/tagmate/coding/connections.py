"""How each agent reaches its model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from tagmate.coding import gateways
from tagmate.coding.definitions import SIGN_IN, Connecting, connecting_for, path_of
from tagmate.coding.gateways import Json
from tagmate.coding.lending import Loan
from tagmate.coding.site import Site
from tagmate.config.channels import ChannelConfig
from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError
from tagmate.models.catalog import AGENTS, PROVIDERS, Route, base_url, route_to, setting
from tagmate.tools.sources.definitions import SourceError, fill

_HELPERS = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5.4-mini"}
# The most that each maker has charged for fast mode, as a multiple of a model's price.
_FAST_PRICES = {"anthropic": 6.0, "openai": 2.5}
_CREDENTIALS = {"claude-code": ".credentials.json", "codex": "auth.json"}
_ACCOUNT_HOSTS = {
    "claude-code": ("api.anthropic.com", "platform.claude.com"),
    "codex": ("chatgpt.com", "*.chatgpt.com", "auth.openai.com"),
}
_CHAT_ONLY = "You have no tools here. Answer from what you are told, and say what you can't do."


@dataclass(frozen=True, slots=True)
class Upstream:
    """Where the metering proxy sends an agent's requests."""

    route: Route  # Its provider decides prices, and the wording of errors.
    url: str = field(repr=False)  # `/messages` or `/responses` is added to its path.
    headers: Mapping[str, str] = field(repr=False)  # With the real key.
    hosted: Sequence[str] = ()  # Types of tool that the provider may run itself.
    surcharge: float = 1  # What fast mode multiplies prices by. At 1, fast mode is switched off.
    rewrite: Callable[[Json], None] | None = None  # Changes a body before it is sent.
    restore: Callable[[Json], bool] | None = None  # Changes an answer's event, and says if it did.


@dataclass(frozen=True, slots=True)
class Connection:
    upstream: Upstream | None  # None: the agent is signed in, and asks its provider itself.
    model: str = ""  # Empty for the agent's own default.
    models: Sequence[str] = ()  # If any are listed, no other may be asked for.
    helper: str = ""  # The same provider's model for background work. Empty: that is skipped.
    sign_in: Loan | None = None
    hosts: Sequence[str] = ()
    notes: Sequence[str] = ()
    fast_price: float | None = None  # None where fast mode is not offered.
    options: Mapping[str, Any] = field(default_factory=dict)

    def furnish(self, site: Site) -> None:
        site.mounts += [self.sign_in.mount] if self.sign_in else []
        site.hosts += self.hosts
        site.notes += self.notes

    def options_at(self, site: Site, *, unasked: bool) -> dict[str, Any]:
        options = dict(self.options)
        if self.sign_in:
            options["sign_in"] = f"{site.seen(self.sign_in.mount)}/{self.sign_in.original.name}"
        if unasked or not site.confined:  # Every change needs a person, so the gate must see it.
            options["review"] = False
        return options


def connect(settings: Settings, config: ChannelConfig, agent: str, model: str) -> Connection:
    """Raises ConfigError, saying what to set. It asks nobody."""
    table = connecting_for(config, agent)
    model = _declared(table, agent, model)
    reach = _signed_in if table.connection == SIGN_IN else _with_key
    try:
        connection = reach(settings, table, agent, model)
    except (SourceError, OSError) as error:  # A variable is not set, or a folder is shut.
        raise ConfigError(f"[{agent}] in tools.toml can't be used. {error}") from None
    upstream = connection.upstream
    own = not upstream or (upstream.route.official and upstream.route.provider == AGENTS[agent])
    price = table.fast_price or (_FAST_PRICES[AGENTS[agent]] if own else None)
    if agent == "claude-code" and "opus" not in model.lower():
        price = None
    options = {**connection.options, "fast": bool(table.fast and price)}
    if agent == "codex":
        options |= _codex_options(config, table, own=own)
    if upstream:
        hosted = () if "web_search" in options.get("off", ("web_search",)) else ("web_search",)
        upstream = replace(upstream, hosted=hosted, surcharge=(table.fast and price) or 1)
        upstream = _fitted(upstream, table, plain=bool(options.get("portable")))
    return replace(
        connection,
        upstream=upstream,
        models=table.models,
        notes=[_CHAT_ONLY] * table.chat_only,
        fast_price=price,
        options=options,
    )


def sign_in_file(settings: Settings, table: Connecting, agent: str) -> Path:
    """Tagmate has its own, unless the operator names the folder of one that exists."""
    own = settings.data_dir / "sign-ins" / agent
    return (path_of(table.folder, settings.env) if table.folder else own) / _CREDENTIALS[agent]


def relay_of(settings: Settings, table: Connecting) -> str:
    """The address that stands in for the maker's own under a sign-in, if there is one."""
    url = fill(table.base_url, settings.env) if table.connection == SIGN_IN else ""
    return url and _checked("compatible", url)


def _codex_options(config: ChannelConfig, table: Connecting, *, own: bool) -> dict[str, Any]:
    """`own` is whether it talks to OpenAI itself."""

    def held(*tools: str) -> set[str]:
        return {tool for tool in tools if config.rule(tool) in ("ask", "deny")}

    signed_in = table.connection == SIGN_IN
    off = held("web_search", "generate_image", "start_subtask", "read_file")
    # With a key they are off unless asked for, since no cap can reserve what a search will read.
    if not (own and (signed_in if table.hosted_tools is None else table.hosted_tools)):
        off |= {"web_search", "generate_image"}
    return {
        "off": off if signed_in else off | {"generate_image"},
        "portable": not own if table.plain_tools is None else table.plain_tools,
        # Codex's reviewer takes the gate's place, so only where the gate would allow it all.
        "review": table.review and not held("run_shell", "write_file"),
    }


def _declared(table: Connecting, agent: str, model: str) -> str:
    if not table.models:
        return model
    if found := next((m for m in table.models if not model or m.lower() == model.lower()), None):
        return found
    listed = ", ".join(f"`{agent}/{name}`" for name in table.models)
    raise ConfigError(f"`{agent}/{model}` is not among this connection's models: {listed}.")


def _signed_in(settings: Settings, table: Connecting, agent: str, model: str) -> Connection:
    if not (file := sign_in_file(settings, table, agent)).is_file():
        raise ConfigError(
            f"{agent} is not signed in. The operator can run `tagmate coding sign-in {agent}`."
        )
    loan = Loan.of(settings, agent, file)
    relay = relay_of(settings, table)
    hosts = [urlsplit(relay).netloc] if relay else _ACCOUNT_HOSTS[agent]
    return Connection(None, model, sign_in=loan, hosts=hosts, options={"relay": relay})


def _with_key(settings: Settings, table: Connecting, agent: str, model: str) -> Connection:
    provider = table.connection or AGENTS[agent]
    if not model and provider not in _HELPERS:
        raise ConfigError(f"Write {agent}/MODEL, or list `models` under [{agent}] in tools.toml.")
    env = _variables(settings, table, agent, provider)
    route = route_to(f"{provider}/{_HELPERS.get(provider, model)}", env)
    bearer = {"authorization": f"Bearer {route.key}"} if route.key else {}
    if provider == "anthropic":
        upstream = Upstream(route, f"{route.url}/v1", {"x-api-key": route.key})
    elif provider == "azure":
        dated = route.api_version and f"?{urlencode({'api-version': route.api_version})}"
        upstream = Upstream(route, f"{route.url}/openai{dated or '/v1'}", {"api-key": route.key})
    else:
        upstream = Upstream(route, route.url, bearer)
    # Another address may serve nothing but the model that the channel names.
    helper = route.name if route.official else f"{provider}/{model}" * ("-" in model)
    if table.base_url or table.api_key or table.providers:
        helper = ""  # It would be asked somewhere else.
    return Connection(upstream, model, helper=helper)


def _variables(settings: Settings, table: Connecting, agent: str, provider: str) -> dict[str, str]:
    """The provider's variables as the table changes them. Its key stays with its own address."""
    entry, env = PROVIDERS[provider], dict(settings.env)
    if table.base_url:
        env[entry.url_variable] = _checked(provider, fill(table.base_url, settings.env))
    if table.base_url or table.api_key:
        env[entry.key_variable] = fill(table.api_key, settings.env)
    elsewhere = urlsplit(base_url(provider, env)).hostname != urlsplit(entry.url).hostname
    optional = elsewhere and provider in ("compatible", "openai")
    if not setting(env, entry.key_variable) and not optional:
        what = f"api_key under [{agent}] in tools.toml" if table.base_url else entry.key_variable
        raise ConfigError(f"Set {what} to use {agent}.")
    return env


def _checked(provider: str, url: str) -> str:
    variable = PROVIDERS[provider].url_variable
    try:
        return base_url(provider, {variable: url.rstrip("/").removesuffix("/responses")})
    except ConfigError as error:
        raise ConfigError(str(error).replace(variable, "base_url in tools.toml")) from None


def _fitted(upstream: Upstream, table: Connecting, *, plain: bool) -> Upstream:
    tools = gateways.PlainTools()

    def rewrite(body: Json) -> None:
        if plain:
            tools.flatten(body)
        if table.chat_only:
            gateways.drop_tools(body)
        if table.providers:
            gateways.pin(body, table.connection, table.providers)

    if not (plain or table.chat_only or table.providers):
        return upstream
    return replace(upstream, rewrite=rewrite, restore=tools.restore if plain else None)
