"""Notices between the processes of a cluster: rows in commit order, and a bell to say so.

The bell carries nothing, since any user of the database can hear it.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

import orjson
from sqlalchemy import text

from tagmate.store.database import Database, StoreError, Tx, dumps

Handler = Callable[[Tx, Any], None]

_KEPT_SECONDS = 60
_PUBLISH = text(
    "WITH new AS (INSERT INTO notices (topic, body, at) VALUES (:topic, :body, :at))"
    " SELECT pg_notify(:bell, '')"
)
_LAST = text("SELECT coalesce(max(id), 0) FROM notices")
_SINCE = text("SELECT * FROM notices WHERE id > :id AND topic = ANY(:topics) ORDER BY id")
_PRUNE = text("DELETE FROM notices WHERE at < :at AND (id <= :id OR topic != ALL(:topics))")


def publish(tx: Tx, topic: str, body: object) -> None:
    values = {"topic": topic, "body": dumps(body), "at": time.time(), "bell": _bell(topic)}
    tx.one(_PUBLISH, values)


def _bell(topic: str) -> str:
    return f"tagmate_{topic}"


class Bus:
    def __init__(self, db: Database, url: str) -> None:
        self._db, self._url = db, url
        self.handlers: dict[str, Handler] = {}  # To be filled before `open`.
        self._last = 0

    def send(self, topic: str, body: object) -> None:
        """For what may be lost."""
        sent = self._db.write(publish, topic, body)
        sent.add_done_callback(lambda _: sent.cancelled() or sent.exception())

    async def open(self) -> None:
        """Every notice from now on is handled, once `listen` runs."""
        self._last = await self._db.write(lambda tx: tx.one(_LAST)[0])

    async def listen(self) -> None:
        from tagmate.store.postgres.sessions import hear

        rung = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            group.create_task(hear(self._url, list(map(_bell, self.handlers)), rung.set))
            while await rung.wait():
                rung.clear()
                with contextlib.suppress(StoreError):
                    self._last = await self._db.write(self._handle)
                    continue
                await asyncio.sleep(1)
                rung.set()

    def prune(self, tx: Tx) -> None:
        """After a long outage, an old notice may be one that this process has yet to handle."""
        tx.run(_PRUNE, self._unhandled() | {"at": time.time() - _KEPT_SECONDS})

    def _unhandled(self) -> dict[str, object]:
        return {"id": self._last, "topics": list(self.handlers)}

    def _handle(self, tx: Tx) -> int:
        found = tx.all(_SINCE, self._unhandled())
        for notice in found:
            self.handlers[notice.topic](tx, orjson.loads(notice.body))
        return int(found[-1].id) if found else self._last
