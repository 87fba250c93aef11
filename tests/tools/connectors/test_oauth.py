"""`tagmate mcp login`, against a fake authorisation server."""

import asyncio
import base64
import hashlib
import json
import secrets

import aiohttp
import pytest
from aiohttp import web
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from yarl import URL

from tests.fakes.slack import GENERAL, RANDOM
from tests.tools.connectors.rig import connected, define, sdk_server, serving, use


class Issuer:
    """Checks the redirect address, PKCE and the resource. Codes and refresh tokens work once."""

    def __init__(self, resource):
        self.url, self.resource = "", resource
        self.registers, self.consents = True, True
        self.clients, self.codes = {}, {}
        self.access, self.refresh, self.issued = set(), set(), []

    async def metadata(self, request):
        names = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
        names |= {"registration": "register"} if self.registers else {}
        return web.json_response(
            {f"{name}_endpoint": f"{self.url}/{path}" for name, path in names.items()}
            | {"issuer": self.url, "response_types_supported": ["code"]}
            | {"code_challenge_methods_supported": ["S256"]}
            | {"grant_types_supported": ["authorization_code", "refresh_token"]}
            | {"token_endpoint_auth_methods_supported": ["none"]}
        )

    async def register(self, request):
        client = await request.json() | {"client_id": secrets.token_hex(4)}
        self.clients[client["client_id"]] = client["redirect_uris"]
        return web.json_response(client, status=201)

    async def authorize(self, request):
        query, code = request.query, secrets.token_hex(8)
        back = URL(query["redirect_uri"])
        assert back.with_port(None) in [
            URL(known).with_port(None) for known in self.clients[query["client_id"]]
        ]
        self.codes[code] = query
        answer = {"code": code} if self.consents else {"error": "access_denied"}
        raise web.HTTPFound(back.with_query(answer | {"state": query["state"]}))

    async def token(self, request):
        form = await request.post()
        assert form["resource"] == self.resource
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            assert self.codes.pop(form["code"])["code_challenge"] == challenge
        elif form["refresh_token"] in self.refresh:
            self.refresh.remove(form["refresh_token"])
        else:
            return web.json_response({"error": "invalid_grant"}, status=400)
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access.add(access)
        self.refresh.add(refresh)
        self.issued += access, refresh
        tokens = {"access_token": access, "refresh_token": refresh}
        return web.json_response(tokens | {"token_type": "Bearer", "expires_in": 3600})

    async def revoke(self, request):
        self.refresh.discard((await request.post())["token"])
        return web.Response()

    async def verify_token(self, token):
        return AccessToken(token=token, client_id="", scopes=[]) if token in self.access else None


@pytest.fixture
async def issuer(port):
    issuer, app = Issuer(f"{port.url}/mcp"), web.Application()
    app.router.add_get("/.well-known/oauth-authorization-server", issuer.metadata)
    for name in ("register", "authorize", "token", "revoke"):
        app.router.add_route("*", f"/{name}", getattr(issuer, name))
    runner = web.AppRunner(app, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    issuer.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    auth = AuthSettings(
        issuer_url=issuer.url, resource_server_url=issuer.resource, validate_token_resource=False
    )
    async with serving(sdk_server(token_verifier=issuer, auth=auth).streamable_http_app(), port):
        yield issuer
    await runner.cleanup()


async def log_in(team, *options, paste=False):
    """Plays the operator and their browser. Gives the exit status and all that was printed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await team.child("mcp", "login", "wiki", *options, **pipes)
    try:
        if url := (await process.stdout.readline()).decode().strip():
            async with (
                aiohttp.ClientSession() as browser,
                browser.get(url, allow_redirects=not paste) as page,
            ):
                if paste:
                    process.stdin.write(f"nonsense\n{page.headers['Location']}\r\n".encode())
        await asyncio.wait_for(process.wait(), 60)
    finally:
        if process.returncode is None:
            process.kill()
    return process.returncode, b"".join(await process.communicate()).decode()


async def needs_sign_in(team, channel=GENERAL):
    async with asyncio.timeout(30):
        while "needs a sign-in" not in (text := (await team.ask("mcp", channel=channel)).text):
            await asyncio.sleep(0.2)
    return text


async def test_signing_in_renewing_and_signing_out(team, issuer):
    for folder in (GENERAL, RANDOM):
        define(team, {"name": "wiki", "url": issuer.resource}, folder=folder)
    await team.start()
    assert f"tagmate mcp login wiki --channel {GENERAL}" in await needs_sign_in(team)
    status, printed = await log_in(team, "--channel", GENERAL)
    assert status == 0 and "Signed in" in printed
    await connected(team)
    assert await use(team, "page", {"title": "tea"}) == "All about tea"
    await needs_sign_in(team, RANDOM)

    issuer.access.clear()
    assert await use(team, "page", {"title": "cake"}) == "All about cake"
    team.model.script = [" ".join(issuer.issued)]
    assert (await team.ask("tell me")).text == " ".join(["[redacted]"] * 4)
    assert not any(token in printed + json.dumps(team.model.requests) for token in issuer.issued)
    files = [f for f in (team.data_dir / "connectors").rglob("*") if f.is_file()]
    holding = [file for file in files if issuer.issued[-1].encode() in file.read_bytes()]
    assert [file.stat().st_mode & 0o077 for file in holding] == [0]

    assert (await team.cli("mcp", "logout", "wiki", "--channel", GENERAL))[1] == "Signed out.\n"
    assert not issuer.refresh and "needs a sign-in" in await use(team, "page", {"title": "x"})


async def test_a_client_registered_by_hand_and_a_browser_on_another_machine(team, issuer):
    issuer.registers = False
    entry = {"name": "wiki", "url": issuer.resource}
    define(team, entry)
    status, printed = await log_in(team)
    assert status == 1 and "register themselves" in printed
    issuer.clients["ours"] = [printed.split("redirect address ")[1].split(",")[0]]
    define(team, entry | {"oauth": {"issuer": issuer.url, "client_id": "ours"}})
    status, printed = await log_in(team, paste=True)
    assert status == 0 and "not the address" in printed and issuer.access


async def test_a_refusal_is_reported(team, issuer):
    issuer.consents = False
    define(team, {"name": "wiki", "url": issuer.resource})
    status, printed = await log_in(team)
    assert status == 1 and "access_denied" in printed and "Traceback" not in printed
