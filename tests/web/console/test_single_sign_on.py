import base64
import time
from hashlib import sha256

import httpx
import jwt
import pytest
from aiohttp import test_utils, web
from cryptography.hazmat.primitives.asymmetric import ec

to_jwk = jwt.algorithms.ECAlgorithm.to_jwk
KEY, OTHER_KEY = (
    jwt.PyJWK(to_jwk(ec.generate_private_key(ec.SECP256R1()), as_dict=True)) for _ in range(2)
)
SHARED_KEY = jwt.PyJWK({"kty": "oct", "k": "A" * 64})
SECRET = "s3cret-of-the-client"
ADA = {"sub": "1", "name": "Ada", "email": "Ada@Corp.example", "email_verified": True}


class Provider:
    """Checks the client's secret, its address and PKCE, as a real one does."""

    def __init__(self):
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self.describe)
        app.router.add_get("/keys", self.keys)
        app.router.add_post("/token", self.token)
        self.server = test_utils.TestServer(app)

    async def describe(self, request):
        paths = {"authorization_endpoint": "/ask", "token_endpoint": "/token", "jwks_uri": "/keys"}
        return web.json_response({n: self.url + p for n, p in paths.items()} | {"issuer": self.url})

    async def keys(self, request):
        key = to_jwk(KEY.key.public_key(), as_dict=True)
        return web.json_response({"keys": [key | {"kid": "one"}]})

    async def token(self, request):
        form, login = await request.post(), base64.b64encode(f"console:{SECRET}".encode()).decode()
        proof = base64.urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest())
        given = request.headers["Authorization"], proof.decode().rstrip("="), form["redirect_uri"]
        if given != (f"Basic {login}", self.asked["code_challenge"], self.asked["redirect_uri"]):
            return web.json_response({"error": "invalid_grant"}, status=400)
        now, nonce = int(time.time()), self.asked["nonce"]
        claims = {"iss": self.url, "aud": "console", "iat": now, "exp": now + 60, "nonce": nonce}
        token = jwt.encode(claims | self.claims, *self.signing, headers={"kid": "one"})
        return web.json_response({"id_token": token})

    async def sign_in(self, visitor, claims, signing=(KEY, "ES256"), finisher=None):
        self.claims, self.signing = claims, signing
        self.asked = httpx.URL((await visitor.get("/oidc/start")).headers["Location"]).params
        back = {"code": "c", "state": self.asked["state"]}
        return await (finisher or visitor).get(self.asked["redirect_uri"], params=back)


@pytest.fixture
async def provider(site):
    provider = Provider()
    async with provider.server:
        provider.url = f"http://127.0.0.1:{provider.server.port}"
        await site.start(
            TAGMATE_OIDC_ISSUER=provider.url,
            TAGMATE_OIDC_CLIENT_ID="console",
            TAGMATE_OIDC_CLIENT_SECRET=SECRET,
            TAGMATE_OIDC_OPERATORS="ada@corp.example, sub:7",
            TAGMATE_OIDC_ADMINS="group:leads",
            TAGMATE_OIDC_MEMBERS="@corp.example",
        )
        yield provider


async def test_the_lists_give_roles_and_whoever_is_on_none_loses_their_sessions(site, provider):
    visitor, other = await site.stranger(), await site.stranger()
    assert "single sign-on" in await visitor.read("/")
    bo = {"sub": "2", "name": "Bo", "email": "bo@corp.example", "email_verified": True}
    for claims, shown in (
        (ADA, "Ada Operator"),
        ({"sub": "7", "name": "Cy"}, "Cy Operator"),
        (bo | {"groups": ["Leads"]}, "Bo Admin"),
        (bo, "Bo Member"),
    ):
        assert (await provider.sign_in(visitor, claims)).status_code == 303
        assert shown in await visitor.read("/")
    assert (await provider.sign_in(other, bo | {"email": "bo@else.example"})).status_code == 403
    assert (await visitor.get("/chat")).status_code == 401

    await provider.sign_in(visitor, ADA)  # A refusal is not put down to whoever was here before.
    await provider.sign_in(visitor, bo | {"email": "bo@else.example"})
    refusals = site.team.rows("SELECT actor, detail FROM audit WHERE action = 'refusal'")
    assert refusals == [refusals[0]] * 2


async def test_no_doubtful_token_signs_anyone_in(site, provider):
    visitor = await site.stranger()
    for change in (
        {"email_verified": False},
        {"email": "ada@corp.example.evil.example"},
        {"aud": "another"},
        {"aud": ["console", "another"], "azp": "another"},
        {"iss": "https://else.example"},
        {"exp": 1000},
        {"nonce": "replayed"},
    ):
        assert (await provider.sign_in(visitor, ADA | change)).status_code == 403, change
    for signing in ((OTHER_KEY, "ES256"), (None, "none"), (SHARED_KEY, "HS256")):
        assert (await provider.sign_in(visitor, ADA, signing)).status_code == 403, signing
    victim = await site.stranger()
    assert (await provider.sign_in(visitor, ADA, finisher=victim)).status_code == 403
    assert not site.team.rows("SELECT * FROM console_sessions")
