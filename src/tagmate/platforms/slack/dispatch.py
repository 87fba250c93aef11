"""Payloads into the inbox, in each channel's order, whichever way they arrived."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from tagmate.core.chat import Place, Stop
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Inbox
from tagmate.platforms.shapes import Json, record, string
from tagmate.platforms.slack.api import BAD_TOKEN, Api, Identity, Refused
from tagmate.platforms.slack.events import Translator, channel_id
from tagmate.platforms.slack.manifest import BOT_TOKEN_FIX
from tagmate.platforms.slack.parts import edited_at

log = structlog.get_logger()

MOST_PENDING = 5000  # Events past this are left to Slack's retries and the catch-up.
MOST_MENTIONS = 2000

Settle = Callable[[bool], Awaitable[None]]  # Told whether the payload was stored.
T = TypeVar("T")


class Dispatcher:
    def __init__(
        self, api: Api, translator: Translator, stopped: Callable[[Place], Awaitable[None]]
    ) -> None:
        self._api, self._translator, self._stopped = api, translator, stopped
        self.pending: set[asyncio.Task[bool]] = set()
        self._overfull = False  # Since it was last empty.
        self._last_in_line: dict[str, asyncio.Event] = {}
        self._mentions: dict[tuple[str, str, float], asyncio.Task[bool]] = {}

    async def sign_in(self) -> Identity:
        me = await authorised(self._api.identity(), "SLACK_BOT_TOKEN", BOT_TOKEN_FIX)
        if not me.bot:
            raise ConfigError(f"SLACK_BOT_TOKEN is not a bot's token. {BOT_TOKEN_FIX}")
        return me

    async def accept(self, inbox: Inbox, payload: Json, me: Identity, settle: Settle) -> None:
        """Returns before it is stored. ConfigError: it reports that the bot's token is gone."""
        event = record(payload.get("event"))
        kind = event.get("type") or payload.get("type")
        if kind in ("tokens_revoked", "app_uninstalled"):
            await authorised(self._api.call("auth.test"), "SLACK_BOT_TOKEN", BOT_TOKEN_FIX)
        if kind == "app_rate_limited":
            inbox.missed()
        if len(self.pending) >= MOST_PENDING:  # Slack's retries of the waiting ones count too.
            if not self._overfull:
                log.warning("slack.events_piling_up", effect="new ones are fetched later")
            self._overfull = True
            inbox.missed()
            await settle(False)
            return
        self._overfull &= bool(self.pending)
        channel = channel_id(payload)
        key = (channel, string(event.get("ts")), edited_at(event))
        twin = self._mentions.get(key) if (mention := me.is_mentioned(event)) else None
        ahead, turn = self._last_in_line.get(channel), asyncio.Event()
        self._last_in_line[channel] = turn
        task = asyncio.create_task(self._handle(inbox, payload, settle, twin, ahead, turn))
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)
        if mention:
            self._mentions[key] = task
            if len(self._mentions) > MOST_MENTIONS:
                del self._mentions[next(iter(self._mentions))]

    async def cancel(self) -> None:
        for task in self.pending:
            task.cancel()
        await asyncio.gather(*self.pending, return_exceptions=True)
        self._last_in_line.clear()  # Nothing may wait for what was cancelled.
        self._mentions.clear()

    async def _handle(
        self,
        inbox: Inbox,
        payload: Json,
        settle: Settle,
        twin: asyncio.Task[bool] | None,
        ahead: asyncio.Event | None,
        turn: asyncio.Event,
    ) -> bool:
        """Whether the event was stored. `turn` lets the channel's next one follow it in."""
        event = None
        try:
            try:
                if not twin:
                    event = await self._translator.translate(payload)
            finally:
                if ahead:
                    await ahead.wait()
                turn.set()  # The next one wakes only once this one is inside `receive`.
            if twin and not await twin:
                event = await self._translator.translate(payload)
            if event:
                await inbox.receive(event)
        except Exception as error:
            log.warning("slack.event_missed", reason=repr(error))
            inbox.missed()
            await settle(False)
            return False
        await settle(True)
        if isinstance(event, Stop):
            await self._stopped(event.place)
        return True


async def authorised(call: Awaitable[T], setting: str, fix: str) -> T:
    try:
        return await call
    except Refused as error:
        if error.code in BAD_TOKEN or error.code == "missing_scope":
            raise ConfigError(f"Slack refused {setting} ({error.code}). {fix}") from None
        raise
