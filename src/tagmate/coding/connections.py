"""How each agent reaches its model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tagmate.coding.site import Mount
from tagmate.config.channels import ChannelConfig
from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError
from tagmate.models.catalog import AGENTS, PROVIDERS, Route, route_to, setting

_HELPERS = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5.4-mini"}


@dataclass(frozen=True, slots=True)
class Upstream:
    """Where the metering proxy sends an agent's requests."""

    route: Route  # Its provider decides prices, and the wording of errors.
    url: str = field(repr=False)  # `/messages` or `/responses` is added to its path.
    headers: Mapping[str, str] = field(repr=False)  # With the real key.
    hosted: Sequence[str] = ()  # Types of tool that the provider may run itself.
    surcharge: float = 1  # What fast mode multiplies prices by. At 1, fast mode is switched off.
    rewrite: Callable[[dict[str, Any]], None] | None = None  # Changes a body before it is sent.


@dataclass(frozen=True, slots=True)
class Connection:
    upstream: Upstream | None  # None: the agent is signed in, and asks its provider itself.
    model: str = ""  # Empty for the agent's own default.
    models: Sequence[str] = ()  # If any are listed, no other may be asked for.
    helper: str = ""  # The same provider's model for background work. Empty: that is skipped.
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    hosts: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


def connect(settings: Settings, config: ChannelConfig, agent: str, model: str) -> Connection:
    """Raises ConfigError, saying what to set. It reads no file and asks nobody."""
    provider = AGENTS[agent]
    if not setting(settings.env, variable := PROVIDERS[provider].key_variable):
        raise ConfigError(f"Set {variable} to use {agent}.")
    route = route_to(f"{provider}/{_HELPERS[provider]}", settings.env)
    if provider == "anthropic":
        upstream = Upstream(route, f"{route.url}/v1", {"x-api-key": route.key})
    else:
        upstream = Upstream(route, route.url, {"authorization": f"Bearer {route.key}"})
    # Another address may serve nothing but the model that the channel names.
    helper = route.name if route.official else f"{provider}/{model}" * ("-" in model)
    return Connection(upstream, model, helper=helper)
