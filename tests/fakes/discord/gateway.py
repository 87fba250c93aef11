"""The Gateway: hello, heartbeats, Identify and its limits, and resuming."""

import contextlib
import json
import secrets
import time

from aiohttp import WSMsgType, web

from tests.fakes.discord.world import BOT, user

MESSAGE_CONTENT = 1 << 15


def _intent(kind, data):
    """The bit that an event needs, or 0."""
    if kind.startswith("MESSAGE_"):
        return 1 << (9 if "guild_id" in data else 12) + ("REACTION" in kind)
    return int(kind.startswith(("GUILD_", "CHANNEL_", "THREAD_")))


class Gateway:
    def __init__(self, fake):
        self._fake = fake
        self.url = ""
        self.heartbeat_ms = 41_250
        self.identifies, self.resumes, self.beats = 0, 0, 0
        self.reset_after = 86_400_000
        self.socket = None
        self._silent = None
        self._session, self._intents, self._log, self._identified_at = None, 0, [], -100

    @property
    def connected(self):
        return self.socket is not None and not self.socket.closed

    async def emit(self, kind, data):
        """A session that can be resumed keeps what it misses."""
        if self._session and self._intents & _intent(kind, data) == _intent(kind, data):
            frame = json.dumps({"op": 0, "t": kind, "s": len(self._log) + 1, "d": data})
            self._log.append(frame)
            await self.send(frame)

    async def send(self, frame):
        if self.connected and self.socket is not self._silent:
            with contextlib.suppress(ConnectionError):
                await self.socket.send_str(frame if isinstance(frame, str) else json.dumps(frame))

    def silence(self):
        """The socket stays open, and nothing more comes through it."""
        self._silent = self.socket

    async def close(self, code=4000, *, resumable=True):
        socket, self.socket = self.socket, None
        self._session = self._session if resumable else None
        if socket is not None:
            await socket.close(code=code)

    async def serve(self, request):
        socket = web.WebSocketResponse(timeout=0.5, max_msg_size=4096)
        await socket.prepare(request)
        if (request.query.get("v"), request.query.get("encoding")) != ("10", "json"):
            await socket.close(code=4012)
            return socket
        try:
            await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and socket is not self._silent:
                    await self._handle(socket, frame.json(), resuming="resume" in request.path)
        finally:
            if self.socket is socket:
                self.socket = None
                if socket.close_code in (1000, 1001):
                    self._session = None
        return socket

    async def _handle(self, socket, frame, resuming):
        op, data = frame["op"], frame["d"]
        if op == 1:
            self.beats += 1
            await socket.send_json({"op": 11})
        elif op not in (2, 6):
            await socket.close(code=4001)
        elif data["token"] != self._fake.token:
            await socket.close(code=4004)
        elif op == 2:
            await self._identify(socket, data)
        elif not resuming or data["session_id"] != self._session:
            await socket.send_json({"op": 9, "d": False})
        else:
            self.socket, self.resumes = socket, self.resumes + 1
            for missed in self._log[data["seq"] :]:
                await self.send(missed)
            await self.emit("RESUMED", {})

    async def _identify(self, socket, data):
        fake, self.identifies = self._fake, self.identifies + 1
        if self.identifies > 1000:
            fake.token = "reset"
            return await socket.close(code=4004)
        if data["intents"] & MESSAGE_CONTENT and not fake.content_intent:
            return await socket.close(code=4014)
        if time.monotonic() < self._identified_at + 5 * fake.rates.time_scale:
            return await socket.send_json({"op": 9, "d": False})
        self._identified_at, self._session = time.monotonic(), secrets.token_hex(16)
        self.socket, self._intents, self._log = socket, data["intents"], []
        servers = [server for server in fake.servers.values() if BOT in server.members]
        ready = {"v": 10, "user": user(BOT), "session_id": self._session}
        ready |= {"resume_gateway_url": f"{self.url}/resume", "application": {"id": BOT}}
        await self.emit(
            "READY", ready | {"guilds": [{"id": s.id, "unavailable": True} for s in servers]}
        )
        for server in servers:
            await self.emit("GUILD_CREATE", fake.describe(server))
        return None
