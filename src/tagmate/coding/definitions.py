"""What `tools.toml` says about coding agents: connections, repositories and grants."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tagmate.config.channels import ChannelConfig
from tagmate.config.policy import Section
from tagmate.config.settings import Span, lowered
from tagmate.core.chat import Channel
from tagmate.core.errors import ConfigError
from tagmate.tools.entries import bad, distinct
from tagmate.tools.sources.definitions import Text, fill

SIGN_IN = "sign-in"
CONNECTIONS = {
    "claude-code": ("anthropic", "openrouter", "vercel", "compatible", SIGN_IN),
    "codex": ("openai", "azure", "openrouter", "vercel", "compatible", SIGN_IN),
}
_ONLY_CODEX = ("review", "hosted_tools", "plain_tools")
_NOT_SIGNED_IN = ("api_key", "providers", "chat_only", "plain_tools")
_OURS = re.compile(r"PATH|HOME|(TAGMATE|CODEX|CLAUDE|ANTHROPIC|LD)_.*|\w+_PROXY", re.IGNORECASE)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _matching(pattern: str, reason: str) -> AfterValidator:
    """Not `Field(pattern=…)`, whose engine takes megabytes for a counted run of letters."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text := text.strip()):
            raise bad(reason)
        return text

    return AfterValidator(check)


def _spelt(value: Any) -> Any:
    return re.sub(r"^sign[ _]?in$", SIGN_IN, lowered(value)) if isinstance(value, str) else value


def _name(name: str) -> str:
    name = "-".join(name.lower().split())
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,39}", name):
        raise bad("a name is 1 to 40 letters, digits, dots, - and _")
    return name


def _absolute(path: str) -> str:
    if path and not path.startswith(("~", "${")) and not PurePosixPath(path).root:
        raise bad("a path must be absolute, such as /srv/app")
    return path


def _host(host: str) -> str:
    host = re.sub(r"^https?://|/$", "", host.strip().lower())
    found = re.fullmatch(r"(?:\*\.)?[a-z0-9][a-z0-9.-]*(?::([0-9]{1,5}))?", host)
    if not found or not 0 < int(found[1] or 1) < 65536:
        raise bad("a host is such as pypi.org, *.example.com or example.com:8443")
    return host


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise bad("that is not a variable's name")
    if _OURS.fullmatch(name):
        raise bad(f"{name} can't be set by a grant")
    return name


Name = Annotated[str, AfterValidator(_name)]
Place = Annotated[Text, AfterValidator(_absolute)]
Word = Annotated[str, _matching(r"[\w./:@~+-]{1,200}", 'give each name alone, as in ["a", "b"]')]
Words = Annotated[tuple[Word, ...], BeforeValidator(_listed)]
Branch = Annotated[str, _matching(r"(\w[\w./+@-]*)?", "that is not a branch's name")]
Header = Annotated[str, _matching(r"[A-Za-z][A-Za-z0-9_-]*", "that is not a header's name")]


class Connecting(Section):
    """`[codex]` or `[claude-code]`."""

    connection: Annotated[str, BeforeValidator(_spelt)] = ""
    base_url: Text = Field(default="", repr=False)
    api_key: Text = Field(default="", repr=False)
    folder: Place = ""
    models: Words = ()
    providers: Words = ()
    chat_only: bool = False
    plain_tools: bool | None = None
    hosted_tools: bool | None = None
    review: bool = False
    tasks: bool = False
    fast: bool = False
    fast_price: float | None = Field(default=None, gt=1, le=100)


def connecting(agent: str) -> Any:
    """The type of one agent's table."""

    def check(table: Connecting) -> Connecting:
        kind, said = table.connection, table.model_fields_set
        if kind and kind not in CONNECTIONS[agent]:
            raise bad(f"connection is one of {', '.join(CONNECTIONS[agent])}")
        if agent != "codex" and (stray := said.intersection(_ONLY_CODEX)):
            raise bad(f"{min(stray)} is only for codex")
        foreign = {*_NOT_SIGNED_IN, *["base_url"] * (agent != "codex")}
        if kind == SIGN_IN and (stray := said & foreign):
            raise bad(f"{min(stray)} doesn't go with a sign-in")
        if table.folder and kind != SIGN_IN:
            raise bad(f'folder goes only with connection = "{SIGN_IN}"')
        if table.providers and kind not in ("openrouter", "vercel"):
            raise bad('providers goes only with connection = "openrouter" or "vercel"')
        return table

    return Annotated[Connecting, AfterValidator(check)]


def connecting_for(config: ChannelConfig, agent: str) -> Connecting:
    """A channel that names its own connection inherits nothing, so no key goes to a new address."""
    own: Connecting | None = config.own.sections.get(agent)
    if own and (own.connection or own.base_url):
        return own
    return config.table(agent, Connecting())


class Repository(Section):
    name: Name
    git: Text = Field("", repr=False)
    path: Place = ""
    branch: Branch = ""
    username: Text = Field("", repr=False)
    token: Text = Field("", repr=False)
    push: bool = True
    keep_days: Span = 7

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.git) == bool(self.path):
            raise bad("a repository needs either git, a URL, or path, a folder")
        if self.path and (self.username or self.token):
            raise bad("username and token go only with git")
        return self


class Grant(Section):
    name: Name
    about: Annotated[str, Field(max_length=1000)] = ""
    programs: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = ()
    folders: Annotated[tuple[Place, ...], BeforeValidator(_listed)] = ()
    skills: Annotated[tuple[Place, ...], BeforeValidator(_listed)] = ()
    hosts: Annotated[
        tuple[Annotated[str, AfterValidator(_host)], ...], BeforeValidator(_listed)
    ] = ()
    headers: dict[Header, Text] = Field({}, repr=False)
    username: Text = Field("", repr=False)
    password: Text = Field("", repr=False)
    env: dict[Annotated[str, AfterValidator(_variable)], Text] = Field({}, repr=False)

    @model_validator(mode="after")
    def _credentials_have_hosts(self) -> Self:
        if (self.headers or self.username or self.password) and not self.hosts:
            raise bad("headers, username and password need hosts to be sent to")
        return self


Named = TypeVar("Named", Repository, Grant)


Repositories = Annotated[list[Repository], Field(max_length=10), distinct("repositories")]
Grants = Annotated[list[Grant], Field(max_length=50), distinct("grants")]


def path_of(place: str, env: Mapping[str, str]) -> Path:
    try:
        return Path(fill(place, env)).expanduser()
    except RuntimeError:
        raise ConfigError(f"{place} is in the home folder of a user who is not known.") from None


def granted(kind: type[Named], config: ChannelConfig, channel: Channel) -> dict[str, Named]:
    """A channel that people from outside can read inherits none."""
    layers = (config.own,) if channel.shared else (config.inherited, config.own)
    section = kind.__name__.lower()
    return {entry.name: entry for layer in layers for entry in layer.listed(section)}
