"""The bot's identity, and the addresses that it trusts."""

import ipaddress
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from yarl import URL

from tagmate.core.errors import ConfigError
from tagmate.platforms.urls import parse_url, same_origin

PATH = "/teams/messages"
SECRET_FIX = (
    "In the Entra admin center open the app registration. TEAMS_APP_ID and TEAMS_TENANT_ID are "
    "under Overview; TEAMS_APP_SECRET is the Value, not the id, of a current client secret."
)
_CONNECTOR_HOSTS = ("smba.trafficmanager.net", "teams.microsoft.com")


@dataclass(frozen=True, slots=True)
class Settings:
    app_id: str
    secret: str = field(repr=False)
    tenant: str
    elsewhere: URL | None = None  # One server that stands in for all of Microsoft's.
    playground: bool = False

    @property
    def token_url(self) -> URL:
        root = self.elsewhere or URL("https://login.microsoftonline.com")
        return root / self.tenant / "oauth2/v2.0/token"

    @property
    def keys_url(self) -> URL:
        return (self.elsewhere or URL("https://login.botframework.com")) / "v1/.well-known/keys"

    @property
    def graph_url(self) -> URL:
        return (self.elsewhere or URL("https://graph.microsoft.com")) / "v1.0"

    def is_connector(self, url: URL) -> bool:
        """Whether the bot's token may go there."""
        if self.playground:
            return url.scheme == "http" and is_loopback(url.host)
        return self._is_on(url, _CONNECTOR_HOSTS)

    def is_storage(self, url: URL) -> bool:
        return self._is_on(url, ("sharepoint.com",))

    def _is_on(self, url: URL, domains: tuple[str, ...]) -> bool:
        if self.elsewhere:
            return same_origin(url, self.elsewhere)
        secure = (url.scheme, url.port, url.user) == ("https", 443, None)
        return secure and f".{url.host}".endswith(tuple(f".{domain}" for domain in domains))


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def guid(env: Mapping[str, str], name: str) -> str:
    value = env.get(name, "").strip()
    try:
        return str(uuid.UUID(value))
    except ValueError:
        problem = "is not a GUID" if value else "is not set"
        raise ConfigError(f"{name} {problem}. {SECRET_FIX}") from None


def read_settings(env: Mapping[str, str]) -> Settings:
    switch = env.get("TEAMS_PLAYGROUND", "0").strip().lower()
    if switch in ("1", "true", "yes", "on"):
        return _playground(env)
    if switch not in ("0", "false", "no", "off"):
        raise ConfigError("TEAMS_PLAYGROUND must be 1 or 0.")
    app_id, tenant = guid(env, "TEAMS_APP_ID"), guid(env, "TEAMS_TENANT_ID")
    if not (secret := env.get("TEAMS_APP_SECRET", "").strip()):
        raise ConfigError(f"TEAMS_APP_SECRET is not set. {SECRET_FIX}")
    elsewhere = parse_url(env["TEAMS_API_URL"].strip()) if "TEAMS_API_URL" in env else None
    if elsewhere is not None and not (
        elsewhere.scheme == "https" or (elsewhere.scheme == "http" and is_loopback(elsewhere.host))
    ):
        raise ConfigError("TEAMS_API_URL must be an https:// address, or http:// on loopback.")
    return Settings(app_id, secret, tenant, elsewhere)


def _playground(env: Mapping[str, str]) -> Settings:
    why = "TEAMS_PLAYGROUND accepts requests from anyone, so it"
    if "TEAMS_APP_SECRET" in env:
        raise ConfigError(f"{why} can't be used with TEAMS_APP_SECRET. Remove one of them.")
    if not is_loopback(env.get("TAGMATE_PUBLIC_HOST", "127.0.0.1").strip()):
        raise ConfigError(f"{why} needs TAGMATE_PUBLIC_HOST=127.0.0.1.")
    return Settings("playground", "", "playground", playground=True)
