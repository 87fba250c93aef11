"""An inbox that keeps a list, for testing an adapter alone."""

import asyncio
import contextlib


class Inbox:
    def __init__(self):
        self.events, self.states = [], []
        self.failures = []  # Raised in turn, in place of storing.
        self.gate, self.paired = asyncio.Event(), True
        self.gate.set()

    async def receive(self, event):
        if self.failures:
            raise self.failures.pop(0)
        self.events.append(event)
        await self.gate.wait()

    def connected(self):
        self.states.append("connected")

    def disconnected(self):
        self.states.append("disconnected")

    def missed(self):
        self.states.append("missed")

    async def welcomes(self, channel):
        return self.paired

    @property
    def connections(self):
        return self.states.count("connected")

    @property
    def misses(self):
        return self.states.count("missed")

    def take(self):
        events, self.events = self.events, []
        return events

    @contextlib.asynccontextmanager
    async def fed_by(self, adapter):
        listening = asyncio.create_task(adapter.listen(self))
        try:
            yield self
            assert not listening.done(), listening.exception()
        finally:
            listening.cancel()
            await asyncio.wait([listening])
