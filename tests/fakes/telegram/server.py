"""The fake's HTTP side, and its faults."""

import asyncio
import json
from dataclasses import dataclass

from aiohttp import web

from tagmate.testing.loopback import serve, until
from tests.fakes.telegram import spec
from tests.fakes.telegram.methods import RESULTS, Methods
from tests.fakes.telegram.rules import Malformed, Rates, Refusal, need, too_many
from tests.fakes.telegram.world import BOT, World


@dataclass
class Call:
    method: str
    args: dict
    status: int = 200


@dataclass
class Fault:
    method: str
    how: object
    times: int
    after: bool


class FakeTelegram(World):
    def __init__(self, time_scale=0.02):
        """`time_scale` shortens the windows of rate limits. 1 is real time."""
        super().__init__()
        self.token = f"{BOT}:AAfake-token_of_the-bot-0123456789ab"
        self.rates = Rates(time_scale)
        self.calls, self.faults = [], []
        self._methods = Methods(self, self.rates)

    async def __aenter__(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/bot{token}/{method}", self._handle)
        app.router.add_get("/file/bot{token}/documents/{id}", self._download)
        self._runner, self.url = await serve(app)
        self.env = {"TELEGRAM_BOT_TOKEN": self.token, "TELEGRAM_API_URL": self.url}
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    @property
    def connected(self):
        return self._methods.poller is not None

    def called(self, method):
        return [call.args for call in self.calls if call.method == method]

    def fail(self, method, how, times=1, after=False):
        """`how` is 429, 502, a description, "drop" or "hang". With `after`, it acts first."""
        self.faults.append(Fault(method, how, times, after))

    async def until(self, predicate, seconds=30):
        def explain():
            return f"{[(call.method, call.status) for call in self.calls[-12:]]} {self.violations}"

        return await until(predicate, seconds, explain)

    async def _handle(self, request):
        call = Call(request.match_info["method"], await _arguments(request))
        self.calls.append(call)
        fault = next((f for f in self.faults if f.method == call.method and f.times), None)
        try:
            if request.match_info["token"] != self.token:
                raise Refusal("Unauthorized", 401)
            if fault is None:
                return web.json_response({"ok": True, "result": await self._perform(call)})
            fault.times -= 1
            if fault.after:
                await self._perform(call)
            return await _trouble(request, fault.how)
        except Refusal as refusal:
            call.status = refusal.status
            if isinstance(refusal, Malformed):
                self.violations.append(f"{call.method}: {refusal}")
            body = {"ok": False, "error_code": refusal.status, "description": str(refusal)}
            return web.json_response(body | {"parameters": refusal.parameters}, status=call.status)

    async def _perform(self, call):
        faults = spec.faults(call.method, call.args)
        need(not faults and hasattr(self._methods, call.method), faults or "unknown method")
        result = await getattr(self._methods, call.method)(**call.args)
        if call.method in RESULTS:
            self.violations += spec.faults(RESULTS[call.method], result)
        return result

    async def _download(self, request):
        content = self.files.get(request.match_info["id"])
        if request.match_info["token"] != self.token or content is None:
            raise web.HTTPNotFound
        return web.Response(body=content)


async def _arguments(request):
    if request.content_type == "application/json":
        return await request.json()
    args = {}
    async for part in await request.multipart():
        content = bytes(await part.read())
        args[part.name] = (part.filename, content) if part.filename else json.loads(content)
    return args


async def _trouble(request, how):
    if how == "hang":
        await asyncio.Event().wait()
    elif how == "drop":
        request.transport.abort()
    elif how == 429:
        raise too_many(0.05)
    elif how != 502:
        raise Refusal(how)
    return web.Response(status=502, text=f"<html>Bad gateway for {request.url}</html>")
