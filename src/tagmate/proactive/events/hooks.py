"""What `tools.toml` says about webhooks, and how a caller proves itself."""

import hmac
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from tagmate.config.channels import DEFAULT
from tagmate.config.policy import Section
from tagmate.config.settings import lowered
from tagmate.core.chat import Role
from tagmate.core.errors import ConfigError
from tagmate.core.http import Request
from tagmate.core.secrets import Redactor
from tagmate.runtime.context import Scope

TABLE = "webhook"
PATH = "/hooks/{folder}/{name}"
MAX_WEBHOOKS = 50  # In a channel.
MIN_SECRET = 16


def bad(reason: str) -> PydanticCustomError:
    return PydanticCustomError("event", "{reason}", {"reason": reason})


def listed(value: Any) -> Any:
    """One entry needs no brackets."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name := name.strip().lower()):
        raise bad("a name is 1 to 40 letters, digits, - and _")
    return name


def _variable(reference: str) -> str:
    if not (found := re.fullmatch(r"\$\{([A-Za-z_]\w*)\}", reference.strip())):
        raise bad('keep the secret in .env, and write its name here as "${NAME}"')
    return found[1]


Variable = Annotated[str, AfterValidator(_variable)]
Events = Annotated[tuple[Annotated[str, BeforeValidator(lowered)], ...], BeforeValidator(listed)]


class Webhook(Section):
    name: Annotated[str, AfterValidator(_name)]
    instruction: str = Field(min_length=1, max_length=8000)
    github_secret: Variable = ""
    token: Variable = ""
    events: Events = ()  # GitHub's, such as "issues" or "issues.opened". Empty takes all.
    per_hour: int = Field(60, gt=0, le=3600)

    @model_validator(mode="after")
    def _one_proof(self) -> Self:
        if bool(self.github_secret) == bool(self.token):
            raise bad("give either github_secret or token")
        if self.events and self.token:
            raise bad("events are GitHub's, so they need github_secret")
        return self

    @property
    def variable(self) -> str:
        return self.github_secret or self.token

    def secret(self, env: Mapping[str, str]) -> bytes:
        if len(secret := env.get(self.variable, "").strip()) < MIN_SECRET:
            raise ConfigError(
                f"The webhook {self.name} is off until {self.variable} is set to at least "
                f"{MIN_SECRET} characters, and Tagmate is restarted."
            )
        return secret.encode()

    def accepts(self, request: Request, env: Mapping[str, str]) -> bool:
        secret = self.secret(env)
        if self.github_secret:
            wanted = b"sha256=" + hmac.digest(secret, request.body, "sha256").hex().encode()
            given = request.headers.get("x-hub-signature-256", "").lower()
        else:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            wanted, given = secret, given.strip() * (scheme.lower() == "bearer")
        return hmac.compare_digest(wanted, given.encode("latin-1", "replace"))


def schema(redact: Redactor) -> Any:
    """Reading a file also teaches `redact` the secrets that it names."""

    def check(webhooks: list[Webhook]) -> list[Webhook]:
        if len({webhook.name for webhook in webhooks}) < len(webhooks):
            raise bad("two webhooks have the same name")
        for webhook in webhooks:
            redact.watch(webhook.variable)
        return webhooks

    alone = BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)
    return Annotated[list[Webhook], Field(max_length=MAX_WEBHOOKS), alone, AfterValidator(check)]


def list_webhooks(scope: Scope) -> list[Webhook]:
    scope.require(Role.ADMIN, "see this channel's webhooks")
    if scope.config.inherited.sections.get(TABLE):
        raise ConfigError(
            f"channels/{DEFAULT}/tools.toml has a webhook, which is not inherited: its secret "
            "would open every channel. Move it to one channel's folder."
        )
    return [] if scope.channel.parent else list(scope.config.own.sections.get(TABLE, ()))
