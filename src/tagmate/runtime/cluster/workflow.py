"""One workflow for each conversation. It holds only ids and times.

Waiting runs replay this code after an upgrade, so a change to the commands that it gives needs
`workflow.patched`.
"""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy

NAME, WAKE, ADVANCE = "TagmateConversation", "wake", "advance"
URGENT = "-urgent"  # A task queue with places of its own.

SILENT_FOR = timedelta(seconds=10)
_AT_MOST = timedelta(days=30)  # A run's own limits come first.
_RETRY = RetryPolicy(maximum_interval=timedelta(seconds=10))


@workflow.defn(name=NAME, sandboxed=False)
class Conversation:
    def __init__(self) -> None:
        self._due = self._urgent = False
        self._at: float | None = None

    @workflow.signal(name=WAKE)
    def wake(self, at: float | None, urgent: bool) -> None:
        """The earliest time wins: advancing sets a later one again."""
        if at is None:
            self._due, self._urgent = True, urgent
        else:
            self._at = min(at, self._at or at)

    @workflow.run
    async def run(self, channel_id: int, conversation_id: int, again: bool) -> None:
        self._due |= again
        while self._due or self._at is not None:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=(channel_id, conversation_id, True))
            if not self._due and not await self._sleep():
                continue
            self._due, self._at = False, None
            await workflow.execute_activity(
                ADVANCE,
                conversation_id,
                task_queue=workflow.info().task_queue + URGENT * self._urgent,
                start_to_close_timeout=_AT_MOST,
                heartbeat_timeout=SILENT_FOR,
                retry_policy=_RETRY,
                priority=Priority(fairness_key=str(channel_id)),
            )

    async def _sleep(self) -> bool:
        """False if a signal came first."""
        at = self._at or 0
        with contextlib.suppress(TimeoutError):
            seconds = max(at - workflow.time(), 0.01)
            await workflow.wait_condition(lambda: self._due or self._at != at, timeout=seconds)
            return False
        return True
