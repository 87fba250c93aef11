"""The Events API over HTTP: verify the signature, store, and only then answer."""

import asyncio
import hmac
import re
import time
from urllib.parse import parse_qs

import structlog

from tagmate.core.errors import ConfigError, PlatformError
from tagmate.core.http import Reply, Request
from tagmate.core.platform import Inbox
from tagmate.platforms.hosting import NOT_SERVED, NOT_STORED, Hosting
from tagmate.platforms.shapes import Json, decoded, first
from tagmate.platforms.slack.dispatch import Dispatcher

log = structlog.get_logger()

MOST_AGE = 300  # Seconds, either way. It bounds how long a captured request can be replayed.


class Endpoint:
    def __init__(self, secret: str, dispatcher: Dispatcher) -> None:
        self._secret, self._dispatcher = secret.encode(), dispatcher
        self.hosting = Hosting("slack")

    async def listen(self, inbox: Inbox) -> None:
        try:
            await self.hosting.listen(inbox, self._dispatcher.sign_in)
        finally:
            await self._dispatcher.cancel()

    async def handle(self, request: Request) -> Reply:
        if problem := self._unverified(request):
            return self.hosting.refuse(401, problem)
        if not isinstance(payload := _payload(request), dict):
            return self.hosting.refuse(400, "its body can't be read")
        if not payload or payload.get("type") == "url_verification":
            return Reply(200, first(payload, "challenge"))
        if (inbox := await self.hosting.inbox()) is None:
            return NOT_SERVED
        try:
            return Reply() if await self._store(inbox, payload) else NOT_STORED
        except ConfigError as error:
            self.hosting.give_up(error)
            return NOT_SERVED
        except PlatformError as error:
            log.warning("slack.event_missed", reason=str(error))
            inbox.missed()
            return NOT_STORED

    async def _store(self, inbox: Inbox, payload: Json) -> bool:
        outcome: asyncio.Queue[bool] = asyncio.Queue()
        await self._dispatcher.accept(inbox, payload, await self._dispatcher.sign_in(), outcome.put)
        return await outcome.get()

    def _unverified(self, request: Request) -> str | None:
        sent_at = request.headers.get("x-slack-request-timestamp", "")
        if not re.fullmatch("[0-9]{1,12}", sent_at):
            return "it is not signed"
        digest = hmac.digest(self._secret, f"v0:{sent_at}:".encode() + request.body, "sha256")
        given = request.headers.get("x-slack-signature", "")
        if not hmac.compare_digest(f"v0={digest.hex()}".encode(), given.encode()):
            return "its signature does not match SLACK_SIGNING_SECRET"
        if abs(time.time() - int(sent_at)) > MOST_AGE:
            return "it is over 5 minutes old, or this machine's clock is wrong"
        return None


def _payload(request: Request) -> object:
    """An event is JSON. A click is JSON in a form, and Slack's certificate check an empty one."""
    if request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        return decoded(parse_qs(request.body.decode(errors="replace")).get("payload", ["{}"])[0])
    return decoded(request.body)
