"""What `tools.toml` says about MCP servers, and which of them a channel has."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tagmate.config.channels import DEFAULT, ChannelConfig, Layer
from tagmate.config.policy import Section
from tagmate.config.settings import Span, lowered
from tagmate.core.errors import ConfigError
from tagmate.core.secrets import Redactor
from tagmate.tools.entries import REFERENCE, bad, check_references, distinct

MAX_SERVERS = 50  # In one file.

_SECRET_NAME = re.compile(r"auth(?!or(?!i[sz]))|key|token|secret|password|cookie", re.IGNORECASE)


def slug(name: str) -> str:
    """A server's name as it stands in its tools' names. It never holds `__`, which ends it."""
    return re.sub(r"[^a-z0-9-]+", "_", name.lower()).strip("_")


def _name(name: str) -> str:
    if not 0 < len(slug(name)) <= 32:
        raise bad("a name needs 1 to 32 letters or digits")
    return slug(name)


def _folder(name: str) -> str:
    name = name.strip()
    if re.fullmatch(r"[CDG][A-Z0-9]+|(?i:[CDG](?=.*\d)[A-Z0-9]{8,})", name):
        return name.upper()
    if re.fullmatch(r"[a-z]+-\S+", name):
        return name
    raise bad("list channels by folder, such as C01234ABC: anyone can give a channel a name")


def _references(value: Any) -> Any:
    value = str(value) if type(value) is int else value
    if isinstance(value, str):
        check_references(value)
    return value


def _transport(value: Any) -> Any:
    return re.sub(r"^streamable[-_]?", "", lowered(value)) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_references)]


class OAuth(Section):
    """Only for an authorisation server that doesn't let clients register themselves."""

    issuer: str
    client_id: Text
    client_secret: Text = Field("", repr=False)


class Server(Section):
    name: Annotated[str, AfterValidator(_name)]
    url: Text = Field("", repr=False)
    transport: Annotated[Literal["http", "sse", "stdio"], BeforeValidator(_transport)] | None = None
    headers: dict[str, Text] = Field({}, repr=False)
    oauth: OAuth | None = None
    scopes: tuple[str, ...] | None = None
    command: Text = ""
    args: tuple[Text, ...] = Field((), repr=False)
    env: dict[str, Text] = Field({}, repr=False)
    cwd: Text = ""
    allowed_tools: tuple[str, ...] | None = None
    channels: tuple[Annotated[str, AfterValidator(_folder)], ...] | None = None
    timeout_seconds: Span = 120

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise bad("a server needs either url or command")
        kind = "url" if self.url else "command"
        foreign = {"args", "env", "cwd"} if self.url else {"headers", "oauth", "scopes"}
        if self.transport and (self.transport == "stdio") == bool(self.url):
            foreign.add("transport")
        if stray := sorted(key for key in foreign if getattr(self, key)):
            raise bad(f"{stray[0]} doesn't go with {kind}")
        if self.url and "${" not in self.url and not _endpoint(self.url):
            raise bad("url must be such as https://example.com/mcp")
        return self

    @property
    def prefix(self) -> str:
        return f"mcp__{self.name}__"

    def resolved(self, env: Mapping[str, str], redact: Redactor) -> Self:
        """With variables filled in and their values made secret. Raises ConfigError."""
        unset: list[str] = []

        def fill(text: str, name: str = "") -> str:
            def value(reference: re.Match[str]) -> str:
                variable = reference[1] if reference[1] in env else reference[1].upper()
                if variable not in env:
                    unset.append(reference[1])
                    return ""
                if name:
                    redact.add(env[variable])
                else:  # In a command line it may be just a folder.
                    redact.watch(variable)
                return env[variable].strip()

            filled = REFERENCE.sub(value, text)
            if _SECRET_NAME.search(name):
                redact.add(filled)
            return filled

        url = _endpoint(fill(self.url)) if self.url else ""
        if "@" in url or "?" in url:
            redact.add(url)
        oauth = self.oauth and OAuth(
            issuer=self.oauth.issuer,
            client_id=fill(self.oauth.client_id),
            client_secret=fill(self.oauth.client_secret, "secret"),
        )
        server = self.model_copy(
            update={
                "url": url,
                "oauth": oauth,
                "headers": {name: fill(text, name) for name, text in self.headers.items()},
                "env": {name: fill(text, name) for name, text in self.env.items()},
                "command": fill(self.command),
                "args": tuple(map(fill, self.args)),
                "cwd": fill(self.cwd),
            }
        )
        if unset:  # Only now, so that every other value has become secret.
            raise ConfigError(f"the variable {unset[0]} is not set")
        if self.url and not url:
            raise ConfigError("its url is not such as https://example.com/mcp")
        return server


Servers = Annotated[list[Server], Field(max_length=MAX_SERVERS), distinct("servers")]
Switches = dict[
    Annotated[str, AfterValidator(slug)],
    Annotated[Literal["allow", "deny"], BeforeValidator(lowered)],
]


@dataclass(frozen=True, slots=True)
class Offer:
    server: Server
    home: str  # The folder whose file defines it.
    on: bool


def defined(layer: Layer) -> list[Server]:
    return layer.listed("mcp_server")


def offers(config: ChannelConfig, folder: str, apart: bool = False) -> dict[str, Offer]:
    """The channel's own servers are on, and the default's off, unless `[mcp]` says otherwise.

    A channel that is kept `apart`, as people from outside can read it, is offered only its own.
    """
    found = {}
    shared, own = Layer() if apart else config.inherited, config.own
    for layer, home in ((shared, DEFAULT), (own, folder)):
        for server in defined(layer):
            if server.channels is None or folder in server.channels:
                switches = {**layer.sections.get("mcp", {}), **own.sections.get("mcp", {})}
                switch = switches.get(server.name, "deny" if home == DEFAULT else "allow")
                found[server.name] = Offer(server, home, switch == "allow")
    return found


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _endpoint(url: str) -> str:
    """The HTTP address meant, or "" if it is none. `mcp://` is in clear only on loopback."""
    try:
        parts = urlsplit(url.strip())
        if not parts.hostname or parts.port == 0:
            return ""
    except ValueError:
        return ""
    if parts.scheme == "mcp":
        path = parts.path if parts.path.strip("/") else "/mcp"
        parts = parts._replace(scheme="http" if is_loopback(url) else "https", path=path)
    return parts.geturl() if parts.scheme in ("http", "https") else ""
