"""The Events API over HTTP: signed requests, three seconds to answer, and three retries."""

import asyncio
import json
import time
import uuid
from functools import cached_property
from urllib.parse import urlencode

import aiohttp
from slack_sdk.signature import SignatureVerifier

from tagmate.core.tasks import Tasks
from tests.fakes.public_port import PublicPort

JSON, FORM = "application/json", "application/x-www-form-urlencoded"


class EventsApi:
    secret = "0123456789abcdef0123456789abcdef"

    def __init__(self, time_scale):
        self.port, self.unacked, self.sent = PublicPort(), {}, []
        self._waits = [wait * time_scale for wait in (0, 0, 60, 300)]
        self._tasks = Tasks()

    @cached_property
    def _client(self):
        return aiohttp.ClientSession()

    def signed(self, body, age=0, secret=None):
        """Slack's own SDK signs, so that the two sides share no mistake."""
        at = str(int(time.time() - age))
        signer = SignatureVerifier(secret or self.secret)
        signature = signer.generate_signature(timestamp=at, body=body)
        return {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature}

    async def post(self, body, kind=JSON, headers=None, seconds=30):
        headers = {"Content-Type": kind} | (self.signed(body) if headers is None else headers)
        url, timeout = f"{self.port.url}/slack/events", aiohttp.ClientTimeout(sock_read=seconds)
        async with self._client.post(url, data=body, headers=headers, timeout=timeout) as response:
            return response.status, await response.text()

    async def send(self, kind, payload):
        id, body = uuid.uuid4(), json.dumps(payload)
        self.unacked[id] = payload
        if kind == "events_api":
            self.sent.append(json.loads(body))
            self._tasks.start(self._deliver(id, body, JSON, self._waits), "event")
        else:  # A click is tried once.
            self._tasks.start(self._deliver(id, urlencode({"payload": body}), FORM, [0]), "click")

    async def _deliver(self, id, body, kind, waits):
        for wait in waits:
            await asyncio.sleep(wait)
            try:
                status, _ = await self.post(body, kind, seconds=3)
            except aiohttp.ClientError:
                continue
            if status == 200:
                del self.unacked[id]
                return

    async def close(self):
        await self._tasks.drain(0)
        await self._client.close()
        self.port.close()
