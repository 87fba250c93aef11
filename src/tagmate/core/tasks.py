"""Background tasks that are kept alive, reported when they fail, and ended together."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import structlog

from tagmate.core.errors import ConfigError, Deposed

log = structlog.get_logger()


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, Any], name: str) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, name=name)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def drain(self, seconds: float) -> None:
        """Give them time to finish, then cancel what is left."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._running and (left := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.wait(self._running, timeout=left)
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=5)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ConfigError | Deposed):  # A traceback would bury its words.
            log.error("background task failed", task=task.get_name(), cause=str(error))
        elif error:
            log.error("background task failed", task=task.get_name(), exc_info=error)
