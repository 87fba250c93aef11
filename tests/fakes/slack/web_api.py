"""The fake's HTTP side: tokens, scopes, rates and faults, then files and response URLs."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.slack.methods import Methods
from tests.fakes.slack.rules import METHODS, SCOPE_PREFIX, Rates, SlackError, check_content, require


@dataclass
class Call:
    method: str
    args: dict
    error: str | None = None


@dataclass
class Fault:
    method: str
    how: int | str
    times: int | None
    after: bool
    retry_after: float
    when: Callable[[dict], object]
    hits: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self):
        self.released.set()

    def strikes(self, call):
        spent = self.released.is_set() or self.hits == self.times
        return not spent and call.method == self.method and self.when(call.args)


def _limited(seconds):
    body = {"ok": False, "error": "ratelimited"}
    return web.json_response(body, status=429, headers={"Retry-After": f"{seconds:.3f}"})


async def _arguments(request):
    if request.content_type == "application/json" and request.body_exists:
        return {**request.query, **await request.json()}
    args = {**request.query, **await request.post()}
    nested = ("blocks", "chunks", "document_content", "files", "metadata")
    return args | {key: json.loads(args[key]) for key in nested if key in args}


class WebApi:
    def __init__(self, slack, time_scale):
        self.slack, self.methods, self.rates = slack, Methods(slack), Rates(time_scale)
        self.faults, self.response_urls = [], {}

    async def handle(self, request):
        call = Call(request.match_info["method"], await _arguments(request))
        self.slack.calls.append(call)
        fault = next((fault for fault in self.faults if fault.strikes(call)), None)
        if not fault:
            return await self._answer(request, call)
        fault.hits += 1
        answer = await self._answer(request, call) if fault.after else None
        if fault.how == "hang":
            await fault.released.wait()
            if answer is None and request.transport:  # A caller that has gone sent nothing.
                answer = await self._answer(request, call)
            return web.Response() if answer is None else answer
        call.error = str(fault.how)
        if fault.how == "drop":
            request.transport.abort()
            return web.Response()
        if fault.how == 429:
            return _limited(fault.retry_after)
        if isinstance(fault.how, int):
            return web.Response(status=fault.how, text="upstream error")
        return web.json_response({"ok": False, "error": fault.how})

    async def _answer(self, request, call):
        try:
            require(call.method in METHODS, "unknown_method")
            self._authorise(request, call)
            if wait := self.rates.wait(call.method, call.args.get("channel")):
                call.error = "ratelimited"
                return _limited(wait)
            method = getattr(self.methods, call.method.replace(".", "_"))
            body = {"ok": True, **await method(call.args)}
        except SlackError as error:
            body, call.error = error.body, error.body["error"]
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(self.slack.scopes)})

    def _authorise(self, request, call):
        slack = self.slack
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        require(token, "not_authed")
        require(token in (slack.bot_token, slack.app_token), "invalid_auth")
        for_app = call.method == "apps.connections.open"
        require((token == slack.app_token) == for_app, "not_allowed_token_type")
        if scope := METHODS[call.method][0]:
            if scope.startswith(":"):
                channel = self.methods.channel(call.args, member=False)
                scope = SCOPE_PREFIX[slack.kind(channel)] + scope
            self.methods.need(scope)

    async def download(self, request):
        slack, file = self.slack, self.slack.files[request.match_info["id"]]
        if "redirect" in file:
            raise web.HTTPFound(file["redirect"])
        signed_in = request.headers.get("Authorization") == f"Bearer {slack.bot_token}"
        if not signed_in or "files:read" not in slack.scopes or file.get("login_page"):
            return web.Response(text="<!DOCTYPE html><h1>Sign in</h1>", content_type="text/html")
        return web.Response(body=slack.contents[file["id"]], content_type=file["mimetype"])

    async def upload(self, request):
        self.slack.contents[request.match_info["id"]] = await request.read()
        return web.Response(text="OK")

    def response_url(self, user, shown):
        id = str(len(self.response_urls))
        self.response_urls[id] = {"user": user, "on": shown, "uses": 0, "at": time.monotonic()}
        return f"{self.slack.url}/respond/{id}"

    async def respond(self, request):
        slack, args = self.slack, await request.json()
        slack.calls.append(Call("response_url", args))
        click = self.response_urls[request.match_info["id"]]
        click["uses"] += 1
        if click["uses"] > 5 or time.monotonic() - click["at"] > 1800:
            return web.Response(status=404, text="used_url")
        try:
            check_content(args)
        except SlackError as error:
            return web.json_response(error.body, status=400)
        on = click["on"]
        content = {"text": args.get("text", ""), "blocks": args.get("blocks", [])}
        if args.get("replace_original", True) and not on.only_for:
            await slack.edit(on.channel, on.ts, **content)
        else:
            message = content | {"ts": slack.next_ts(), "thread_ts": args.get("thread_ts", "")}
            slack.whispers.append(slack.show(on.channel, message, only_for=click["user"]))
        return web.json_response({"ok": True})
