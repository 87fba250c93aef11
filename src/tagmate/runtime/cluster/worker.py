"""A worker: it advances the conversations that Temporal hands it."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from datetime import timedelta

import structlog
from sqlalchemy import text
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from tagmate.governance import ledger
from tagmate.runtime.advance import advance
from tagmate.runtime.cluster import workflow
from tagmate.runtime.cluster.engine import Temporal
from tagmate.runtime.recovery import CLUSTER
from tagmate.runtime.services import Services
from tagmate.store.bus import Bus
from tagmate.store.database import FENCE, Fenced, Tx

log = structlog.get_logger()

_BEAT = timedelta(seconds=2)
_CLAIM = text(
    "INSERT INTO holders VALUES (:conversation, :attempt)"
    " ON CONFLICT (conversation_id) DO UPDATE SET attempt = excluded.attempt"
)
_HOLDS = text("SELECT 1 FROM holders WHERE conversation_id = :conversation AND attempt = :attempt")


class _Attempt:
    """The latest attempt holds the conversation. Whatever an earlier one writes is refused."""

    def __init__(self, conversation_id: int) -> None:
        self._id = conversation_id
        self._names = {"conversation": conversation_id, "attempt": secrets.token_hex(8)}
        self.over = False  # It ended in good order, so tasks that it started may go on.

    def claim(self, tx: Tx) -> None:
        tx.run(_CLAIM, self._names)
        ledger.settle_conversation(tx, self._id, CLUSTER)

    def check(self, tx: Tx) -> None:
        if not self.over and not tx.one(_HOLDS, self._names):
            raise Fenced


class Advancer:
    def __init__(self, services: Services, bus: Bus) -> None:
        self._services = services
        self._active: dict[int, asyncio.Task[None]] = {}
        bus.handlers["cancel"] = lambda tx, conversation_id: tx.then(self._cancel, conversation_id)

    @contextlib.asynccontextmanager
    async def working(self, engine: Temporal) -> AsyncIterator[None]:
        """What does not finish while it drains goes to another worker."""
        settings = self._services.settings
        async with contextlib.AsyncExitStack() as stack:
            for suffix, workflows in (("", [workflow.Conversation]), (workflow.URGENT, [])):
                worker = Worker(
                    engine.client,
                    task_queue=engine.queue + suffix,
                    workflows=workflows,
                    activities=[self._activity],
                    max_concurrent_activities=settings.tagmate_max_runs,
                    max_heartbeat_throttle_interval=_BEAT,
                    graceful_shutdown_timeout=timedelta(seconds=settings.tagmate_drain_seconds),
                    # Replaying a few events is cheaper than waiting for a worker that has gone.
                    max_cached_workflows=0,
                )
                await stack.enter_async_context(worker)
            yield

    @activity.defn(name=workflow.ADVANCE)
    async def _activity(self, conversation_id: int) -> None:
        try:
            return await self._advance(conversation_id)
        except (Fenced, asyncio.CancelledError):
            log.info("a run is left to another worker", conversation=conversation_id)
        except Exception as error:
            log.error("a run was interrupted and will be resumed", exc_info=error)
        # The error itself could quote a message, and Temporal would keep it.
        raise ApplicationError("Interrupted", category=ApplicationErrorCategory.BENIGN)

    async def _advance(self, conversation_id: int) -> None:
        self._cancel(conversation_id)  # An attempt that Temporal has given up on.
        while True:
            attempt = _Attempt(conversation_id)
            task = asyncio.create_task(self._work(conversation_id, attempt))
            self._active[conversation_id] = task
            try:
                while (await asyncio.wait([task], timeout=_BEAT.total_seconds()))[1]:
                    activity.heartbeat()
            finally:
                if task.cancel():
                    await asyncio.wait([task], timeout=5)
                if latest := self._active.get(conversation_id) is task:
                    del self._active[conversation_id]
            if not latest:
                raise Fenced
            # After a Stop it looks again, since that may have been meant for the run before.
            if not task.cancelled():
                task.result()
                attempt.over = True
                return

    async def _work(self, conversation_id: int, attempt: _Attempt) -> None:
        await self._services.db.write(attempt.claim)
        FENCE.set(attempt.check)
        await advance(self._services, conversation_id)

    def _cancel(self, conversation_id: int) -> None:
        if task := self._active.get(conversation_id):
            task.cancel()
