"""Waking conversations through Temporal, and making up for a wake that was lost."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path

import structlog
from sqlalchemy import select
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)
from temporalio.service import RPCError, TLSConfig

from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError
from tagmate.core.tasks import Tasks
from tagmate.runtime.cluster import workflow
from tagmate.store import bus
from tagmate.store.database import Database, StoreError, Tx
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import runs

log = structlog.get_logger()

_SWEEP_EVERY, _SWEEP_AGAIN = 5, 60
_AT_ONCE = 32

Wake = tuple[int, int, float | None, bool]


async def connect(settings: Settings) -> Client:
    # Its core would write to standard error by itself, past our redaction and format.
    forwarding = LogForwardingConfig(logging.getLogger("temporal"))
    logs = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), forwarding)
    try:
        return await Client.connect(
            settings.temporal_address or "",
            namespace=settings.temporal_namespace,
            api_key=settings.env.get("TEMPORAL_API_KEY"),
            tls=_tls(settings),
            runtime=Runtime(telemetry=TelemetryConfig(logging=logs)),
        )
    except RuntimeError as error:
        raise ConfigError(f"Temporal can't be reached at TEMPORAL_ADDRESS: {error}") from None


def _tls(settings: Settings) -> TLSConfig | bool | None:
    """None leaves it to the client, which uses TLS with an API key."""

    def read(name: str) -> bytes | None:
        try:
            return Path(path).read_bytes() if (path := settings.env.get(name)) else None
        except OSError as error:
            raise ConfigError(f"{name} can't be read: {error.strerror}.") from None

    files = TLSConfig(
        server_root_ca_cert=read("TEMPORAL_TLS_CA"),
        client_cert=read("TEMPORAL_TLS_CERT"),
        client_private_key=read("TEMPORAL_TLS_KEY"),
    )
    return files if files != TLSConfig() else settings.temporal_tls


class Temporal:
    def __init__(self, client: Client, queue: str, notices: bus.Bus) -> None:
        self.client, self.queue, self._bus = client, queue, notices
        self._waiting: set[Wake] = set()
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._tasks = Tasks()

    def wake(
        self, channel_id: int, conversation_id: int, at: float | None = None, urgent: bool = False
    ) -> None:
        if (wake := (channel_id, conversation_id, at, urgent)) not in self._waiting:
            self._waiting.add(wake)
            self._tasks.start(self._signal(wake), "wake")

    def cancel(self, conversation_id: int) -> None:
        self._bus.send("cancel", conversation_id)

    async def drain(self, seconds: float) -> None:
        await self._tasks.drain(min(seconds, 2))

    async def count_workers(self) -> int:
        asked = DescribeTaskQueueRequest(
            namespace=self.client.namespace, task_queue=TaskQueue(name=self.queue)
        )
        try:
            return len((await self.client.workflow_service.describe_task_queue(asked)).pollers)
        except RPCError as error:
            raise ConfigError(f"Temporal refuses: {error.message}") from None

    async def sweep(self, db: Database) -> None:
        """A process can die between a commit and its wake, and a terminal signals nothing."""
        due: dict[tuple[int, int], float] = {}
        wait = 0  # At the start, Temporal may know of none of them.
        while True:
            with contextlib.suppress(StoreError):
                now, found = time.monotonic(), await db.write(_owed, self._bus)
                due = {which: due.get(which, now + wait) for which in found}
                for which in [which for which, at in due.items() if at <= now]:
                    self.wake(*which)
                    due[which] = now + _SWEEP_AGAIN
                wait = _SWEEP_EVERY
            await asyncio.sleep(_SWEEP_EVERY)

    async def _signal(self, wake: Wake) -> None:
        channel_id, conversation_id, at, urgent = wake
        async with self._places:
            self._waiting.remove(wake)  # What happens from now on needs a signal of its own.
            while True:
                try:
                    await self.client.start_workflow(
                        workflow.NAME,
                        args=(channel_id, conversation_id, False),
                        id=f"{self.queue}-{conversation_id}",
                        task_queue=self.queue,
                        start_signal=workflow.WAKE,
                        start_signal_args=(at, urgent),
                    )
                    return
                except RPCError as error:
                    log.warning("waiting for Temporal", cause=error.message)
                    await asyncio.sleep(2)


def _owed(tx: Tx, notices: bus.Bus) -> list[tuple[int, int]]:
    notices.prune(tx)
    c = runs.c
    ready = (c.state != "waiting") | (c.wake_at <= time.time())
    query = select(c.channel_id, c.conversation_id).where(UNFINISHED, ready).distinct()
    return [(row.channel_id, row.conversation_id) for row in tx.all(query)]
