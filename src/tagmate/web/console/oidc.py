"""Single sign-on: OpenID Connect's code flow, with PKCE. PyJWT verifies the token."""

import base64
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import jwt

from tagmate.core.chat import Person, Role
from tagmate.core.errors import ConfigError, NotAllowed, TagmateError
from tagmate.web.console.accounts import MAX_NAME, tidy_name
from tagmate.web.console.sessions import digest

_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "ES256", "ES384", "EdDSA")
_LISTS = {
    Role.OPERATOR: "TAGMATE_OIDC_OPERATORS",
    Role.ADMIN: "TAGMATE_OIDC_ADMINS",
    Role.MEMBER: "TAGMATE_OIDC_MEMBERS",
}
_SECONDS = 15

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Provider:
    """`attempt` is a secret that only the browser holds. The flow's three values come from it."""

    env: Mapping[str, str] = field(repr=False)
    callback: str

    async def address(self, attempt: str) -> str:
        endpoint = (await self._discover())["authorization_endpoint"]
        challenge = base64.urlsafe_b64encode(sha256(_part(attempt, "verifier").encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self._setting("TAGMATE_OIDC_CLIENT_ID"),
            "redirect_uri": self.callback,
            "scope": "openid email profile",
            "state": _part(attempt, "state"),
            "nonce": _part(attempt, "nonce"),
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    async def person(self, attempt: str, state: str, code: str) -> tuple[Person, str]:
        """Who signed in, and their address. Someone on no list is an outsider."""
        if not (attempt and secrets.compare_digest(digest(state), digest(_part(attempt, "state")))):
            raise NotAllowed("That sign-in began in another browser, or too long ago. Try again.")
        about = await self._discover()
        token = await self._exchange(about, attempt, code)
        claims = self._verify(about, token.get("id_token"), await _fetch(about["jwks_uri"]))
        if claims.get("nonce") != _part(attempt, "nonce"):
            raise NotAllowed("The provider's token is for another sign-in.")
        if "email" not in claims and "userinfo_endpoint" in about:
            bearer = {"Authorization": f"Bearer {token.get('access_token')}"}
            more = await _fetch(about["userinfo_endpoint"], bearer)
            claims = more | claims if more.get("sub") == claims["sub"] else claims
        email = str(claims.get("email") or "")
        name = tidy_name(str(claims.get("name") or email.partition("@")[0]))[:MAX_NAME]
        person_id = "sso-" + digest(f"{claims['iss']} {claims['sub']}")[:20]
        return Person(person_id, name or person_id, self._role(claims)), email

    def _setting(self, name: str) -> str:
        if not (value := self.env.get(name, "").strip()):
            raise ConfigError(f"Single sign-on needs {name}.")
        return value

    async def _discover(self) -> Json:
        issuer = self._setting("TAGMATE_OIDC_ISSUER").rstrip("/")
        about = await _fetch(f"{issuer}/.well-known/openid-configuration")
        if str(about.get("issuer")).rstrip("/") != issuer:
            raise ConfigError("The provider calls itself other than TAGMATE_OIDC_ISSUER does.")
        for name in ("authorization_endpoint", "token_endpoint", "jwks_uri"):
            _check_address(about.get(name))
        return about

    async def _exchange(self, about: Json, attempt: str, code: str) -> Json:
        client, headers = self._setting("TAGMATE_OIDC_CLIENT_ID"), {}
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self.callback}
        form |= {"client_id": client, "code_verifier": _part(attempt, "verifier")}
        if secret := self.env.get("TAGMATE_OIDC_CLIENT_SECRET", "").strip():
            if "client_secret_post" in about.get("token_endpoint_auth_methods_supported", ()):
                form["client_secret"] = secret
            else:
                login = f"{quote(client, safe='')}:{quote(secret, safe='')}".encode()
                headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        return await _fetch(about["token_endpoint"], headers, form)

    def _verify(self, about: Json, token: Any, published: Json) -> Json:
        client = self._setting("TAGMATE_OIDC_CLIENT_ID")
        try:
            keys = jwt.PyJWKSet.from_dict(published)
            named = jwt.get_unverified_header(token).get("kid")
            claims = jwt.decode(
                token,
                keys[named] if named else keys.keys[0],
                _ALGORITHMS,
                audience=client,
                issuer=about["issuer"],
                leeway=60,
                options={"require": ["exp", "iat", "sub"]},
            )
        except (jwt.PyJWTError, KeyError, TypeError) as error:
            raise NotAllowed(f"The provider's token can't be trusted: {error}") from None
        if claims.get("azp", client) != client:
            raise NotAllowed("The provider's token is for another application.")
        return claims

    def _role(self, claims: Json) -> Role:
        """An address counts only if the provider has verified it, since anyone can type one."""
        groups = claims["groups"] if isinstance(claims.get("groups"), list) else ()
        theirs = {f"group:{group}".lower() for group in groups}
        email = str(claims.get("email") or "")
        if "@" in email[1:] and email.isascii() and claims.get("email_verified") in (True, "true"):
            email = email.lower()
            theirs |= {email, email[email.rindex("@") :]}
        for role, name in _LISTS.items():
            listed = self.env.get(name, "").replace(",", " ").split()
            if f"sub:{claims['sub']}" in listed or theirs.intersection(map(str.lower, listed)):
                return role
        return Role.OUTSIDER


def _part(attempt: str, name: str) -> str:
    return digest(f"{name} {attempt}")


def _check_address(url: Any) -> None:
    parts = urlsplit(str(url))
    near = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (parts.scheme == "https" or near):
        raise ConfigError("The single sign-on provider's addresses must start with https://.")


async def _fetch(
    url: str, headers: Mapping[str, str] | None = None, form: Json | None = None
) -> Json:
    _check_address(url)
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS), trust_env=True) as http,
            http.request(
                "POST" if form else "GET", url, headers=headers, data=form, allow_redirects=False
            ) as response,
        ):
            answer = await response.json(content_type=None)
    except (aiohttp.ClientError, TimeoutError, ValueError):
        raise TagmateError("The single sign-on provider gave no proper answer.") from None
    if response.status != 200 or not isinstance(answer, dict):
        why = answer.get("error") if isinstance(answer, dict) else None
        raise TagmateError(f"The single sign-on provider refused: {why or response.status}.")
    return answer
