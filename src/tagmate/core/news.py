"""Word that something has changed. It carries no content: whoever hears it reads the store."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator

RUNS = "runs"  # A run, in any channel, has begun, paused or ended.
SETUP = "setup"  # A platform's connection, or the settings.


def chat_in(folder: str) -> str:
    """The topic of a local channel's messages and drafts."""
    return f"chat:{folder}"


class Subscription:
    def __init__(self) -> None:
        self._topics: set[str] = set()
        self._heard = asyncio.Event()

    def tell(self, topic: str) -> None:
        self._topics.add(topic)
        self._heard.set()

    async def next(self) -> set[str]:
        """Each topic that has had news since the last call, once."""
        await self._heard.wait()
        self._heard.clear()
        topics, self._topics = self._topics, set()
        return topics


class News:
    def __init__(self) -> None:
        self._subscribers: dict[str, set[Subscription]] = {}
        self.outgoing: Subscription | None = None  # In a cluster, for the other processes.

    def publish(self, topic: str) -> None:
        self.deliver(topic)
        if self.outgoing:
            self.outgoing.tell(topic)

    def deliver(self, topic: str) -> None:
        for subscription in self._subscribers.get(topic, ()):
            subscription.tell(topic)

    def is_heard(self, topic: str) -> bool:
        return topic in self._subscribers

    @contextlib.contextmanager
    def subscribe(self, topics: Iterable[str]) -> Iterator[Subscription]:
        subscription, wanted = Subscription(), set(topics)
        for topic in wanted:
            self._subscribers.setdefault(topic, set()).add(subscription)
        try:
            yield subscription
        finally:
            for topic in wanted:
                self._subscribers[topic].remove(subscription)
                if not self._subscribers[topic]:
                    del self._subscribers[topic]
