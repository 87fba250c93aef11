"""A stand-in for the servers that a signed-in Codex talks to, in front of a scripted model."""

import base64
import io
import json
import ssl
import time

import trustme
from aiohttp import web
from PIL import Image

from tests.fakes.providers import responses_problem

CODE = "ABCD-12345"


def jwt(**claims):
    parts = ({"alg": "none"}, claims, "signature")
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in parts
    )


def secured(roots):
    """For a server at 127.0.0.2."""
    context, authority = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), trustme.CA()
    authority.issue_cert("127.0.0.2").configure_cert(context)
    authority.cert_pem.write_to_path(roots)
    return context


class FakeChatGpt:
    def __init__(self, model, roots):
        self.roots = roots  # Where to write the authority that signs its certificate.
        self.model, self.email, self.approved = model, "ada@example.test", True
        self.valid, self.issued, self.lifetime = "", 0, 86400
        Image.new("RGB", (9, 9), "blue").save(picture := io.BytesIO(), "PNG")
        self.picture = picture.getvalue()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._serve), shutdown_timeout=0.05)
        await self._runner.setup()
        # A sandbox has 127.0.0.1 to itself.
        await web.TCPSite(self._runner, "127.0.0.2", 0, ssl_context=secured(self.roots)).start()
        self.url = f"https://127.0.0.2:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def tokens(self):
        self.issued += 1
        about = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account-1"}
        claims = {"email": self.email, "https://api.openai.com/auth": about}
        self.valid = jwt(**claims, exp=int(time.time()) + self.lifetime, number=self.issued)
        refresh = f"refresh-{self.issued}"
        return {"id_token": jwt(**claims), "access_token": self.valid, "refresh_token": refresh}

    async def _serve(self, request):
        signed_in = request.headers.get("Authorization") == f"Bearer {self.valid}"
        match request.path.split("/")[1:]:
            case [*_, "deviceauth", "usercode"]:
                return web.json_response(
                    {"device_auth_id": "d", "user_code": CODE, "interval": "1"}
                )
            case [*_, "deviceauth", "token"] if self.approved:
                names = "authorization_code", "code_challenge", "code_verifier"
                return web.json_response(dict.fromkeys(names, "x"))
            case ["oauth", "token"] if self.approved:
                return web.json_response(self.tokens())
            case [*_, "responses" | "generations" | "check"] | ["oauth", "token"] if not signed_in:
                return web.json_response({"error": {"code": "refresh_token_expired"}}, status=401)
            case [*_, "accounts", "check"]:
                routing = "workspace_backend_origin", "account_routing_override"
                account = {"id": "account-1"} | dict.fromkeys(routing, "NO_CONSTRAINT")
                return web.json_response({"accounts": [account]})
            case [*_, "responses"]:
                request = request.clone(client_max_size=64 << 20)
                return await self.model.serve(
                    request, responses_problem, self.model.responses_events
                )
            case [*_, "generations"]:
                data = [{"b64_json": base64.b64encode(self.picture).decode()}]
                return web.json_response({"created": 1, "data": data})
        return web.Response(status=404)
