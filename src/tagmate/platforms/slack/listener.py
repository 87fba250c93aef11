"""Socket Mode: stay connected, hand events over, and acknowledge what was stored.

The SDK's own client retries a bad token for ever and hides disconnections, which a catch-up needs.
"""

import asyncio
import contextlib
import time
from functools import partial

import aiohttp
import structlog

from tagmate.core.errors import ConfigError, PlatformError, RateLimited, Unclear
from tagmate.core.platform import Inbox
from tagmate.platforms.shapes import Json, decoded, record
from tagmate.platforms.slack.api import Api, Identity
from tagmate.platforms.slack.dispatch import Dispatcher, authorised
from tagmate.platforms.slack.manifest import APP_TOKEN_FIX, SOCKET_MODE_FIX

log = structlog.get_logger()

PING_SECONDS = 10.0  # After this much silence we ping; half as long again, and the socket is dead.

Socket = aiohttp.ClientWebSocketResponse


class Listener:
    def __init__(self, api: Api, dispatcher: Dispatcher, inbox: Inbox) -> None:
        self._api, self._dispatcher, self._inbox = api, dispatcher, inbox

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
            await self._dispatcher.cancel()

    async def _connect(self) -> None:
        me = await self._dispatcher.sign_in()
        url = await authorised(self._api.socket_url(), "SLACK_APP_TOKEN", APP_TOKEN_FIX)
        with self._api.transport("the socket"):
            async with self._api.session.ws_connect(
                url, heartbeat=PING_SECONDS, timeout=aiohttp.ClientWSTimeout(ws_close=1)
            ) as socket:
                await self._read(socket, me)
                if (pending := self._dispatcher.pending) and not socket.closed:
                    await asyncio.wait(pending, timeout=1)  # Let the last acknowledgements out.

    async def _read(self, socket: Socket, me: Identity) -> None:
        connected = False
        try:
            async for frame in socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    continue
                envelope = self._parse(frame.data)
                if "envelope_id" in envelope:
                    payload = record(envelope.get("payload"))
                    settle = partial(_acknowledge, socket, envelope["envelope_id"])
                    await self._dispatcher.accept(self._inbox, payload, me, settle)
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
        if (envelope := decoded(frame)) is None:
            self._inbox.missed()
        return record(envelope)


async def _acknowledge(socket: Socket, envelope_id: object, stored: bool) -> None:
    if stored:
        with contextlib.suppress(aiohttp.ClientError, OSError):  # Slack will send it again.
            await socket.send_json({"envelope_id": envelope_id})
