"""The messaging endpoint: verify, store, and only then answer."""

import asyncio
from collections.abc import Sequence
from weakref import WeakValueDictionary

import structlog

from tagmate.core.chat import Event
from tagmate.core.errors import ConfigError, PlatformError, RateLimited, Unclear
from tagmate.core.http import Reply, Request
from tagmate.core.platform import Inbox
from tagmate.platforms.hosting import NOT_SERVED, NOT_STORED, Hosting
from tagmate.platforms.shapes import Json, decoded, first, record
from tagmate.platforms.teams.api import CONNECTOR, Api, BadSecret
from tagmate.platforms.teams.auth import Unverified, Verifier
from tagmate.platforms.teams.events import Translator

log = structlog.get_logger()

PAUSES = (0.2, 1, 2)


class Endpoint:
    def __init__(self, api: Api, translator: Translator) -> None:
        self._api, self._translator, self._verifier = api, translator, Verifier(api)
        self._in_order: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.hosting = Hosting("teams")

    async def listen(self, inbox: Inbox) -> None:
        await self.hosting.listen(inbox, self._sign_in)

    async def _sign_in(self) -> None:
        if self._api.settings.playground:
            log.warning("teams.playground", effect="any local program can speak as anyone")
        try:
            await self._api.authorization(CONNECTOR)
        except BadSecret as error:
            raise ConfigError(str(error)) from None

    async def handle(self, request: Request) -> Reply:
        if (inbox := await self.hosting.inbox()) is None:
            return NOT_SERVED
        status = 401
        try:
            claims = await self._verifier.caller(request)
            status, activity = 403, decoded(request.body)
            if not isinstance(activity, dict):
                return self.hosting.refuse(400, "its body is not JSON")
            self._verifier.activity(claims, activity)
        except Unverified as error:
            return self.hosting.refuse(status, str(error))
        except PlatformError as error:  # It may have been genuine.
            inbox.missed()
            return self.hosting.refuse(503, str(error))
        try:
            await self._store(inbox, activity)
        except Exception as error:
            log.warning("teams.event_missed", reason=repr(error))
            inbox.missed()
            return NOT_STORED
        return Reply()

    async def _store(self, inbox: Inbox, activity: Json) -> None:
        conversation = first(record(activity.get("conversation")), "id")
        async with self._in_order.setdefault(conversation, asyncio.Lock()):
            for event in await self._translate(activity):
                await inbox.receive(event)

    async def _translate(self, activity: Json) -> Sequence[Event]:
        """Teams does not promise to send it again, so a failed look-up gets more tries."""
        for pause in PAUSES:
            try:
                return await self._translator.translate(activity)
            except (RateLimited, Unclear):
                await asyncio.sleep(pause)
        return await self._translator.translate(activity)
