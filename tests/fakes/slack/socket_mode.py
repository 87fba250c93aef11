"""Socket Mode: hello, envelopes, acknowledgements and redelivery."""

import asyncio
import contextlib
import json
import uuid

from aiohttp import WSMsgType, web


class SocketMode:
    def __init__(self, ack_seconds, time_scale):
        self.open = {}  # Each socket, with its transport.
        self.silent = set()
        self.unacked = {}
        self.sent = []
        self._waits = [ack_seconds + wait * time_scale for wait in (0, 60, 300)]
        self._retries = set()

    @property
    def live(self):
        return [socket for socket in self.open if socket not in self.silent]

    async def handle(self, request):
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.live) + 1})
        self.open[socket] = request.transport
        try:
            async for frame in socket:
                if socket in self.silent:
                    continue
                if frame.type is WSMsgType.PING:
                    await socket.pong(frame.data)
                elif frame.type is WSMsgType.TEXT:
                    self.unacked.pop(json.loads(frame.data)["envelope_id"], None)
        finally:
            del self.open[socket]
        return socket

    async def send(self, kind, payload):
        if not self.open:
            return  # Slack does not replay.
        envelope = {"type": kind, "envelope_id": str(uuid.uuid4()), "payload": payload}
        envelope = json.loads(json.dumps(envelope))  # Later changes must not show in a retry.
        self.unacked[envelope["envelope_id"]] = envelope
        if kind == "events_api":
            self.sent.append(envelope["payload"])
            retry = asyncio.create_task(self._retry(envelope))
            self._retries.add(retry)
            retry.add_done_callback(self._retries.discard)
        await self.write(envelope | {"retry_attempt": 0})

    async def write(self, frame):
        for socket in self.live[-1:]:
            with contextlib.suppress(ConnectionError):
                await socket.send_json(frame)

    async def _retry(self, envelope):
        for attempt, wait in enumerate(self._waits, 1):
            await asyncio.sleep(wait)
            if envelope["envelope_id"] not in self.unacked:
                return
            await self.write(envelope | {"retry_attempt": attempt, "retry_reason": "timeout"})

    def drop(self):
        self.silent.update(self.open)
        for transport in self.open.values():
            transport.abort()

    async def close(self):
        self.drop()
        for retry in self._retries:
            retry.cancel()
        await asyncio.gather(*self._retries, return_exceptions=True)
