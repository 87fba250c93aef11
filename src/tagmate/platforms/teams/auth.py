"""Proof that an activity comes from Teams, for this bot, in this organisation."""

import asyncio
import hmac
import time
from contextlib import suppress

import jwt

from tagmate.core.errors import PlatformError, Unclear
from tagmate.core.http import Request
from tagmate.platforms.shapes import Json, array, record, records, string
from tagmate.platforms.teams.api import Api
from tagmate.platforms.teams.settings import is_loopback
from tagmate.platforms.urls import parse_url

ISSUER = "https://api.botframework.com"
CLOCK_SKEW = 300
KEYS_FRESH = 24 * 3600
KEYS_PAUSE = 10  # Anyone can name an unknown key, so the list is not fetched more often.
_PROXIED = ("forwarded", "via", "x-real-ip", "x-forwarded-", "cf-", "origin")


class Unverified(Exception):
    """The reason is for the log. The caller is told nothing."""


class Keys:
    """The keys that Microsoft endorses for Teams. Other channels' keys count for nothing."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._keys: dict[str, jwt.PyJWK] = {}
        self._fetched = self._tried = float("-inf")
        self._fetching = asyncio.Lock()

    async def get(self, key_id: str) -> jwt.PyJWK:
        if key_id not in self._keys or time.monotonic() > self._fetched + KEYS_FRESH:
            async with self._fetching:
                if time.monotonic() >= self._tried + KEYS_PAUSE:
                    with suppress(PlatformError):  # The keys that we have stand meanwhile.
                        await self.fetch()
        if key_id in self._keys:
            return self._keys[key_id]
        if self._tried > self._fetched:
            raise Unclear("Microsoft's signing keys could not be fetched.")
        raise Unverified("its key is unknown, or not endorsed for Teams")

    async def fetch(self) -> int:
        keys = {}
        try:
            answer = await self._api.request("its keys", "GET", self._api.settings.keys_url, 8)
        finally:
            self._tried = time.monotonic()
        for key in records(answer.get("keys")):
            if "msteams" in array(key.get("endorsements")):
                with suppress(jwt.PyJWTError):
                    keys[string(key.get("kid"))] = jwt.PyJWK(key, "RS256")
        if not keys:
            raise Unclear("Microsoft's list holds no key for Teams.")
        self._keys, self._fetched = keys, self._tried
        return len(keys)


class Verifier:
    def __init__(self, api: Api) -> None:
        self._settings, self.keys = api.settings, Keys(api)
        app = api.settings.app_id
        self._audiences = [app, f"api://{app}", f"api://botid-{app}"]
        self._last: tuple[str, str, jwt.PyJWK, Json] | None = None  # Token, key id, key, claims.

    async def caller(self, request: Request) -> Json:
        """The claims of the request's token."""
        if self._settings.playground:
            _require_local(request)
            return {}
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unverified("it has no token")
        return await self._as_before(token) or await self._verify(token)

    async def _as_before(self, token: str) -> Json | None:
        """A token is good for many activities, and verifying it costs more than translating one."""
        if self._last and hmac.compare_digest(token.encode(), self._last[0].encode()):
            _, key_id, key, claims = self._last
            if time.time() < float(claims["exp"]) and await self.keys.get(key_id) is key:
                return claims
        return None

    async def _verify(self, token: str) -> Json:
        try:
            key_id = string(jwt.get_unverified_header(token).get("kid"))
            key = await self.keys.get(key_id)
            claims = jwt.decode(
                token,
                key,
                algorithms=["RS256"],
                audience=self._audiences,
                issuer=ISSUER,
                leeway=CLOCK_SKEW,
                options={"require": ["exp", "serviceurl"]},
            )
        except jwt.PyJWTError as error:
            raise Unverified(f"its token is not valid ({type(error).__name__})") from None
        self._last = token, key_id, key, claims
        return claims

    def activity(self, claims: Json, activity: Json) -> None:
        service_url = string(activity.get("serviceUrl"))
        if not self._settings.is_connector(parse_url(service_url)):
            raise Unverified("its service URL is not one of Teams")
        if self._settings.playground:
            return
        if string(claims["serviceurl"]).rstrip("/") != service_url.rstrip("/"):
            raise Unverified("its service URL is not the one in its token")
        if activity.get("channelId") != "msteams":
            raise Unverified("it is not from Teams")
        tenants = (
            record(activity.get("conversation")).get("tenantId"),
            record(record(activity.get("channelData")).get("tenant")).get("id"),
        )
        if {string(tenant).lower() for tenant in tenants if tenant} != {self._settings.tenant}:
            raise Unverified("it is not from the organisation in TEAMS_TENANT_ID")


def _require_local(request: Request) -> None:
    """The port is on loopback, but a tunnel or a web page could still reach it."""
    headers = request.headers
    if (
        not is_loopback(parse_url(f"http://{headers.get('host', '')}").host)
        or not headers.get("content-type", "").startswith("application/json")
        or any(name.startswith(_PROXIED) for name in headers)
    ):
        raise Unverified("TEAMS_PLAYGROUND takes only direct requests from this machine")
