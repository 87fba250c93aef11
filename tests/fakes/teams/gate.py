"""What every service does first: tokens, rate limits, injected faults, and the record of calls."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from tests.fakes.teams.tenant import APP, TENANT

CONNECTOR, GRAPH = "https://api.botframework.com", "https://graph.microsoft.com"


@cache
def signing_key(name="teams"):
    return jwt.PyJWK(RSAAlgorithm.to_jwk(_rsa(name), as_dict=True), "RS256")


@cache
def _rsa(name):
    return rsa.generate_private_key(65537, 2048)


class Refusal(Exception):
    def __init__(self, status, code, wait=None):
        self.status, self.code, self.wait = status, code, wait


@dataclass
class Fault:
    name: str
    how: int | str  # A status, or "drop" or "hang" once the call has taken effect.
    times: float


class Gate:
    def __init__(self, teams):
        self._teams = teams
        self.faults, self.tokens = [], {}
        self.keys = {"k1": ["msteams"], "webchat": ["webchat"]}  # With their endorsements.
        self._made = defaultdict(list)

    def guard(self, handler, audience=None):
        name = handler.__name__

        async def guarded(request):
            fault = next((f for f in self.faults if f.name == name and f.times > 0), None)
            how = fault and fault.how
            if fault:
                fault.times -= 1
            try:
                if isinstance(how, int):
                    raise Refusal(how, "Injected", 0.05)
                token = request.headers.get("Authorization", "").removeprefix("Bearer ")
                if self.tokens.get(token, token or None) != audience:
                    raise Refusal(401, "InvalidToken")
                answer = await handler(request, **request.match_info)
            except Refusal as refusal:
                wait = {"Retry-After": f"{refusal.wait:.3f}"} if refusal.wait else {}
                error = {"error": {"code": refusal.code}}
                answer = web.json_response(error, status=refusal.status, headers=wait)
            answer = web.json_response(answer) if isinstance(answer, dict) else answer
            self._teams.calls.append((name, answer.status))
            if how == "hang":
                await asyncio.Event().wait()
            if how == "drop":
                request.transport.abort()
            return answer

        return guarded

    def spend(self, key, windows):
        now, made = time.monotonic(), self._made[key]
        for most, seconds in windows:
            if (
                len(made) >= most
                and (wait := made[-most] + seconds * self._teams.time_scale - now) > 0
            ):
                raise Refusal(429, "Throttled", wait + 0.001)
        made.append(now)

    async def sign_in(self, request, tenant):
        form = await request.post()
        if tenant != TENANT or form.get("grant_type") != "client_credentials":
            return web.json_response({"error": "invalid_request"}, status=400)
        if (form.get("client_id"), form.get("client_secret")) != (APP, self._teams.secret):
            return web.json_response({"error": "invalid_client"}, status=401)
        audience = form["scope"].removesuffix("/.default")
        claims = {"aud": audience, "roles": sorted(self._teams.roles), "at": time.time()}
        token = jwt.encode(claims, signing_key())
        self.tokens[token] = audience
        return {"token_type": "Bearer", "expires_in": 3599, "access_token": token}

    async def list_keys(self, request):
        public = RSAAlgorithm.to_jwk(_rsa("teams").public_key(), as_dict=True)
        return {"keys": [public | {"kid": k, "endorsements": e} for k, e in self.keys.items()]}
