"""The Gateway: staying connected, resuming, and sparing the daily Identify limit."""

import asyncio
import contextlib
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
import structlog

from tagmate.core.errors import ConfigError, PlatformError, RateLimited, Unclear
from tagmate.core.platform import Inbox
from tagmate.platforms.discord.api import TOKEN_FIX, Api, Refused
from tagmate.platforms.shapes import Json, decoded, first, record, whole
from tagmate.platforms.urls import parse_url

log = structlog.get_logger()

INTENT_FIX = (
    "At https://discord.com/developers/applications, open your application, then Bot, switch on "
    "Message Content Intent, and restart Tagmate."
)
WITHOUT_INTENT = "Discord hides every message from the bot but DMs and mentions of its user."
IDENTIFY_GAP = 5.0
FREE_IDENTIFIES = 200  # Of a day's 1,000. One more than that, and Discord resets the token.
SPARE_IDENTIFIES = 20
HELLO_SECONDS = 30

# Servers, their messages and reactions; direct messages and their reactions.
_INTENTS = 1 << 0 | 1 << 9 | 1 << 10 | 1 << 12 | 1 << 13
_MESSAGE_CONTENT = 1 << 15
_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID, _HELLO, _ACK = (
    0,
    1,
    2,
    6,
    7,
    9,
    10,
    11,
)
_KEEP_SESSION = 4000  # Closing with 1000 would end it.
_MOST_BYTES = 2**25  # A large server is described in one frame.

Socket = aiohttp.ClientWebSocketResponse


@dataclass(slots=True)
class _Session:
    id: str
    url: str
    sequence: int = 0


def identify_wait(limit: Json) -> float:
    """Seconds to hold back, so that what is left of the day's sessions outlasts the day.

    Discord does the counting, so this holds across crashes and with no state of ours.
    """
    total, left = whole(limit.get("total")), whole(limit.get("remaining"))
    if total - left < FREE_IDENTIFIES and (left > SPARE_IDENTIFIES or not total):
        return 0
    return whole(limit.get("reset_after")) / 1000 / max(1, left - SPARE_IDENTIFIES)


class Gateway:
    def __init__(self, api: Api, inbox: Inbox, dispatch: Callable[[str, Json], None]) -> None:
        self._api, self._inbox, self._dispatch = api, inbox, dispatch
        self._intents = _INTENTS | _MESSAGE_CONTENT
        self._session: _Session | None = None
        self._identified_at = -IDENTIFY_GAP
        self._answered = True

    async def run(self) -> None:
        pause = 0.0
        while True:
            began, asked = time.monotonic(), 0.0
            try:
                await self._connect()
            except PlatformError as error:
                if isinstance(error, Refused) and error.status == 401:
                    raise ConfigError(f"Discord refused DISCORD_BOT_TOKEN. {TOKEN_FIX}") from None
                log.warning("discord.connection_failed", reason=str(error))
                asked = error.retry_after if isinstance(error, RateLimited) else 0
            pause = 0 if time.monotonic() - began > 60 else min(30, pause * 2 + 0.1)
            await asyncio.sleep(max(pause, asked))

    async def _connect(self) -> None:
        await self._api.identity()
        address = self._session.url if self._session else await self._fresh_address()
        try:
            with self._api.transport("the Gateway"):
                socket = await self._api.session.ws_connect(
                    parse_url(address).with_query(v=10, encoding="json"),
                    max_msg_size=_MOST_BYTES,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
        except Unclear:
            self._session = None  # Its host may be gone for good, and a catch-up fills the gap.
            raise
        try:
            with self._api.transport("the Gateway"):
                await self._converse(socket)
        except asyncio.CancelledError:
            await socket.close()  # The bot shows as offline at once.
            raise
        finally:
            self._inbox.disconnected()
            await socket.close(code=_KEEP_SESSION)

    async def _fresh_address(self) -> str:
        await asyncio.sleep(max(0, self._identified_at + IDENTIFY_GAP - time.monotonic()))
        info = record(await self._api.call("GET /gateway/bot"))
        if wait := identify_wait(record(info.get("session_start_limit"))):
            log.warning(
                "discord.connecting_later",
                seconds=round(wait),
                reason="the bot connected very often today, and its token is reset at 1,000 times",
            )
            await asyncio.sleep(wait)
        return first(info, "url")

    async def _converse(self, socket: Socket) -> None:
        hello = self._parse(await socket.receive(HELLO_SECONDS))
        interval = whole(record(hello.get("d")).get("heartbeat_interval")) / 1000
        if hello.get("op") != _HELLO or not interval:
            self._session = None
            raise Unclear("Discord's Gateway did not say hello.")
        await socket.send_json(self._greeting())
        heart = asyncio.create_task(self._keep_beating(socket, interval))
        try:
            async for frame in socket:
                if not await self._handle(socket, self._parse(frame)):
                    return
        finally:
            heart.cancel()
        self._closed(socket.close_code)

    def _greeting(self) -> Json:
        token = self._api.token
        if session := self._session:
            resume = {"token": token, "session_id": session.id, "seq": session.sequence}
            return {"op": _RESUME, "d": resume}
        self._identified_at = time.monotonic()
        about = {"os": sys.platform, "browser": "tagmate", "device": "tagmate"}
        return {
            "op": _IDENTIFY,
            "d": {"token": token, "intents": self._intents, "properties": about},
        }

    def _parse(self, frame: aiohttp.WSMessage) -> Json:
        if frame.type is not aiohttp.WSMsgType.TEXT:
            return {}
        if (found := decoded(frame.data)) is None:
            self._inbox.missed()
        return record(found)

    async def _handle(self, socket: Socket, frame: Json) -> bool:
        """Whether to stay on this socket."""
        op, kind, data = frame.get("op"), first(frame, "t"), record(frame.get("d"))
        if op == _DISPATCH:
            if kind == "READY":
                self._session = _Session(
                    first(data, "session_id"), first(data, "resume_gateway_url")
                )
            if self._session:
                self._session.sequence = whole(frame.get("s")) or self._session.sequence
            self._dispatch(kind, data)
            if kind in ("READY", "RESUMED"):
                self._inbox.connected()
        elif op == _HEARTBEAT:
            await self._beat(socket)
        elif op == _ACK:
            self._answered = True
        elif op == _INVALID and frame.get("d") is not True:
            self._session = None
        return op not in (_RECONNECT, _INVALID)

    async def _keep_beating(self, socket: Socket, interval: float) -> None:
        await asyncio.sleep(interval * random.random())
        self._answered = True
        with contextlib.suppress(aiohttp.ClientError, OSError):
            while self._answered:
                self._answered = False
                await self._beat(socket)
                await asyncio.sleep(interval)
        await socket.close(code=_KEEP_SESSION)  # It looks open, and is dead.

    async def _beat(self, socket: Socket) -> None:
        sequence = self._session.sequence if self._session else None
        await socket.send_json({"op": _HEARTBEAT, "d": sequence})

    def _closed(self, code: int | None) -> None:
        if code == 4004:
            raise Refused("the connection", 401)
        if code == 4014 and self._intents & _MESSAGE_CONTENT:
            log.error("discord.intent_missing", effect=WITHOUT_INTENT, fix=INTENT_FIX)
            self._intents, self._session = _INTENTS, None
            return
        if code == 4011:
            raise ConfigError("This Discord bot is in too many servers for one connection.")
        if code in (4010, 4012, 4013, 4014):
            raise ConfigError(f"Discord's Gateway refused Tagmate (code {code}). Upgrade Tagmate.")
        if code in (4003, 4007, 4009):
            self._session = None
        raise Unclear(f"Discord's Gateway closed or stopped answering (code {code}).")
