"""The fake's listener: authentication, rates, faults, and a record of every call."""

import asyncio
import json
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web

from tagmate.testing.loopback import serve
from tests.fakes.discord import rules, spec
from tests.fakes.discord.gateway import Gateway
from tests.fakes.discord.routes import ROUTES
from tests.fakes.discord.rules import Refusal, require
from tests.fakes.discord.world import World

TOKEN = "fake-discord.token.7c41d9e2b6f80a35"
_MALFORMED = (rules.INVALID_BODY, rules.EMPTY_MESSAGE, rules.TOO_LARGE)


@dataclass
class Call:
    route: str
    path: dict
    query: dict
    body: dict | None = None
    files: dict = field(default_factory=dict)
    status: int = 0
    faults: list | None = None  # By the OpenAPI file, once it has been checked.


@dataclass
class Fault:
    route: str
    how: object
    times: float
    after: bool


class FakeDiscord(World):
    def __init__(self, time_scale=0.02):
        super().__init__()
        self.token, self.application = TOKEN, {}
        self.rates, self.gateway = rules.Rates(time_scale), Gateway(self)
        self.emit = self.gateway.emit
        self.calls, self.faults, self.nonces, self.effects = [], [], {}, {}
        self._malformed = []

    async def __aenter__(self):
        app = web.Application(client_max_size=25 * 2**20)
        for route in sorted(ROUTES, key=lambda route: route.count("{")):
            method, path = route.split()
            app.router.add_route(method, f"/api/v10{path}", partial(self._serve, route))
        app.router.add_get("/gateway{rest:.*}", self.gateway.serve)
        app.router.add_get("/attachments/{room}/{id}/{name}", self._attachment)
        self._runner, self.url = await serve(app)
        self.gateway.url = f"ws{self.url.removeprefix('http')}/gateway"
        self.env = {"DISCORD_BOT_TOKEN": TOKEN, "DISCORD_API_URL": f"{self.url}/api/v10"}
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def fail(self, route, how, times=1, after=False):
        """`how` is a Refusal, an HTTP status, "drop" or "hang". `route` may be the end of one.

        With `after`, the call takes effect first.
        """
        self.faults.append(Fault(route, how, times, after))

    def called(self, route):
        return [call for call in self.calls if _is(call.route, route)]

    @property
    def violations(self):
        for call in self.calls:  # Not as they arrive, which would slow the fake down.
            if call.faults is None:
                call.faults = spec.faults(call.route, call.path, call.query, call.body)
        return self._malformed + [fault for call in self.calls for fault in call.faults]

    async def _serve(self, route, request):
        call = Call(route, dict(request.match_info), dict(request.query), *await _read(request))
        self.calls.append(call)
        fault = next((f for f in self.faults if f.times and _is(route, f.route)), None)
        try:
            if fault:
                fault.times -= 1
            response = None if fault and not fault.after else await self._answer(call, request)
            response = await _faulty(fault.how, request) if fault else response
        except Refusal as refusal:
            if refusal.code in _MALFORMED:
                self._malformed.append(f"{route}: {refusal.body['message']}")
            response = _json(refusal.body, refusal.status)
        call.status = response.status
        return response

    async def _answer(self, call, request):
        headers, agent = {}, request.headers.get("User-Agent", "")
        require(agent.startswith("DiscordBot ("), 403, 40333, "internal network error")
        if not call.route.startswith(("POST /interactions", "POST /webhooks")):
            require(request.headers.get("Authorization") == f"Bot {self.token}", 401, 0, "401")
            headers = self.rates.take(call.route, next(iter(call.path.values()), ""))
        answer = await ROUTES[call.route](self, call, **call.path)
        if answer is None:
            return web.Response(status=204, headers=headers)
        return _json(answer, 200, headers)

    async def _attachment(self, request):
        if "Authorization" in request.headers:
            self._malformed.append("The token was sent with a download.")
        content = self.files.get(request.match_info["id"])
        if content is None or "hm" not in request.query:
            raise web.HTTPNotFound
        return web.Response(body=content)


def _is(route, short):
    method, end = short.split()
    return route.startswith(method) and route.endswith(end)


def _json(value, status, headers=None):
    body = json.dumps(value).encode()
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


async def _read(request):
    """The JSON, and any files."""
    if request.content_type != "multipart/form-data":
        return await request.json() if request.can_read_body else None, {}
    form = await request.post()
    body = json.loads(form["payload_json"])
    listed = body.get("message", body).get("attachments", ())
    return body, {item["filename"]: form[f"files[{item['id']}]"].file.read() for item in listed}


async def _faulty(how, request):
    if isinstance(how, Refusal):
        raise how
    if how == "hang":
        await asyncio.Event().wait()
    if how == "drop":
        request.transport.abort()
    return web.Response(status=how if isinstance(how, int) else 500, text="<html>Error</html>")
