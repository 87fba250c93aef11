"""Socket Mode: stay connected, hand events over in order, and acknowledge what was stored.

The SDK's own client retries a bad token for ever and hides disconnections, which a catch-up needs.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import aiohttp
import structlog

from tagmate.core.chat import Place, Stop
from tagmate.core.errors import ConfigError, PlatformError, RateLimited, Unclear
from tagmate.core.platform import Inbox
from tagmate.platforms.shapes import Json, record, string
from tagmate.platforms.slack.api import BAD_TOKEN, Api, Identity, Refused, transport
from tagmate.platforms.slack.events import Translator, channel_id
from tagmate.platforms.slack.manifest import APP_TOKEN_FIX, BOT_TOKEN_FIX, SOCKET_MODE_FIX
from tagmate.platforms.slack.parts import edited_at

log = structlog.get_logger()

PING_SECONDS = 10.0  # After this much silence we ping; half as long again, and the socket is dead.
MOST_PENDING = 5000  # Events past this are left to Slack's retries and the catch-up.
MOST_MENTIONS = 2000

Socket = aiohttp.ClientWebSocketResponse
T = TypeVar("T")


class Listener:
    def __init__(
        self,
        api: Api,
        translator: Translator,
        inbox: Inbox,
        stopped: Callable[[Place], Awaitable[None]],
    ) -> None:
        self._api, self._translator, self._inbox, self._stopped = api, translator, inbox, stopped
        self._pending: set[asyncio.Task[bool]] = set()
        self._last_in_line: dict[str, asyncio.Event] = {}
        self._mentions: dict[tuple[str, str, float], asyncio.Task[bool]] = {}

    async def run(self) -> None:
        pause = 0.0
        try:
            while True:
                began, asked = time.monotonic(), 0.0
                try:
                    await self._connect()
                except PlatformError as error:
                    log.warning("slack.connection_failed", reason=str(error))
                    asked = error.retry_after if isinstance(error, RateLimited) else 0
                pause = 0 if time.monotonic() - began > 60 else min(30, pause * 2 + 0.1)
                await asyncio.sleep(max(pause, asked))
        finally:
            for task in self._pending:
                task.cancel()
            await asyncio.gather(*self._pending, return_exceptions=True)

    async def _connect(self) -> None:
        me = await _authorised(self._api.identity(), "SLACK_BOT_TOKEN", BOT_TOKEN_FIX)
        if not me.bot:
            raise ConfigError(f"SLACK_BOT_TOKEN is not a bot's token. {BOT_TOKEN_FIX}")
        url = await _authorised(self._api.socket_url(), "SLACK_APP_TOKEN", APP_TOKEN_FIX)
        with transport("the socket"):
            async with self._api.session.ws_connect(
                url, heartbeat=PING_SECONDS, timeout=aiohttp.ClientWSTimeout(ws_close=1)
            ) as socket:
                await self._read(socket, me)
                if self._pending and not socket.closed:  # Let the last acknowledgements out.
                    await asyncio.wait(self._pending, timeout=1)

    async def _read(self, socket: Socket, me: Identity) -> None:
        connected = False
        try:
            async for frame in socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    continue
                envelope = self._parse(frame.data)
                if "envelope_id" in envelope:
                    await self._accept(socket, envelope, me)
                elif envelope.get("type") == "hello" and not connected:
                    connected = True
                    self._inbox.connected()
                    if envelope.get("num_connections", 1) != 1:
                        log.warning("slack.another_connection", effect="it takes some events")
                elif envelope.get("type") == "disconnect":
                    if envelope.get("reason") == "link_disabled":
                        raise ConfigError(f"Socket Mode is switched off. {SOCKET_MODE_FIX}")
                    return
            raise Unclear("Slack's socket closed or stopped answering pings.")
        finally:
            if connected:
                self._inbox.disconnected()

    def _parse(self, frame: str) -> Json:
        try:
            return record(json.loads(frame))
        except (ValueError, RecursionError):
            self._inbox.missed()
            return {}

    async def _accept(self, socket: Socket, envelope: Json, me: Identity) -> None:
        payload = record(envelope.get("payload"))
        event = record(payload.get("event"))
        kind = event.get("type") or payload.get("type")
        if kind in ("tokens_revoked", "app_uninstalled"):
            await _authorised(self._api.call("auth.test"), "SLACK_BOT_TOKEN", BOT_TOKEN_FIX)
        if kind == "app_rate_limited":
            self._inbox.missed()
        if len(self._pending) >= MOST_PENDING:
            self._inbox.missed()
            return
        channel = channel_id(payload)
        key = (channel, string(event.get("ts")), edited_at(event))
        twin = self._mentions.get(key) if (mention := me.is_mentioned(event)) else None
        ahead, turn = self._last_in_line.get(channel), asyncio.Event()
        self._last_in_line[channel] = turn
        task = asyncio.create_task(self._handle(socket, envelope, twin, ahead, turn))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        if mention:
            self._mentions[key] = task
            if len(self._mentions) > MOST_MENTIONS:
                del self._mentions[next(iter(self._mentions))]

    async def _handle(
        self,
        socket: Socket,
        envelope: Json,
        twin: asyncio.Task[bool] | None,
        ahead: asyncio.Event | None,
        turn: asyncio.Event,
    ) -> bool:
        """Whether the event was stored. `turn` lets the channel's next one follow it in."""
        event = None
        try:
            try:
                if not twin:
                    event = await self._translator.translate(record(envelope.get("payload")))
            finally:
                if ahead:
                    await ahead.wait()
                turn.set()  # The next one wakes only once this one is inside `receive`.
            if twin and not await twin:
                event = await self._translator.translate(record(envelope.get("payload")))
            if event:
                await self._inbox.receive(event)
        except Exception as error:
            log.warning("slack.event_missed", reason=repr(error))
            self._inbox.missed()
            return False
        with contextlib.suppress(aiohttp.ClientError, OSError):  # Slack will send it again.
            await socket.send_json({"envelope_id": envelope["envelope_id"]})
        if isinstance(event, Stop):
            await self._stopped(event.place)
        return True


async def _authorised(call: Awaitable[T], setting: str, fix: str) -> T:
    try:
        return await call
    except Refused as error:
        if error.code in BAD_TOKEN or error.code == "missing_scope":
            raise ConfigError(f"Slack refused {setting} ({error.code}). {fix}") from None
        raise
