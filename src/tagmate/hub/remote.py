"""MCP over HTTP, for agents on other machines."""

import asyncio
import secrets
from typing import Any

from tagmate.core.http import Reply, Request
from tagmate.hub import tokens
from tagmate.hub.protocol import Server, encode
from tagmate.hub.session import Hub, Session
from tagmate.runtime.services import Services

MAX_OPEN = 128  # Calls at once. Waiting ones must leave the listener room for webhooks.


class Remote:
    def __init__(self, services: Services) -> None:
        self.hub = Hub(services.settings, services.db, services.registry.redact, services)
        self._server, self._open = Server(), 0

    async def handle(self, request: Request) -> Reply:
        if "origin" in request.headers:
            return Reply(403, "The hub is not for web pages.")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        found = await self.hub.db.read(tokens.holder, token.strip())
        if not found or scheme.lower() != "bearer":
            fix = "Send a token from `tagmate agents token new` as Authorization: Bearer TOKEN."
            return Reply(401, fix, headers={"WWW-Authenticate": "Bearer"})
        if self._open >= MAX_OPEN:
            return Reply(429, "Too many calls are open.", headers={"Retry-After": "5"})
        # Nothing is kept for a session. Its id only tells whose request a cancellation means.
        name = request.headers.get("mcp-session-id", "")[:64] or secrets.token_hex(16)
        work = self._server.answer(Session(self.hub, *found), request.body, (token, name))
        answer = await self._while_heard(self.hub.tasks.start(work, "hub call"), request)
        if answer is None:
            return Reply(202)
        if not await self.hub.db.read(tokens.holder, token.strip()):  # A wait can be long.
            return Reply(401, "This token was revoked.", headers={"WWW-Authenticate": "Bearer"})
        unread = isinstance(answer, dict) and answer["id"] is None
        return Reply(
            400 if unread else 200, encode(answer), "application/json", {"Mcp-Session-Id": name}
        )

    async def _while_heard(self, call: asyncio.Task[Any], request: Request) -> Any:
        """A wait whose client has gone must not take the mail that comes later."""
        left = [asyncio.ensure_future(request.hung_up())] if request.hung_up else []
        self._open += 1
        try:
            await asyncio.wait([call, *left], return_when=asyncio.FIRST_COMPLETED)
            return call.result() if call.done() and not call.cancelled() else None
        finally:
            self._open -= 1
            for task in (call, *left):
                task.cancel()
