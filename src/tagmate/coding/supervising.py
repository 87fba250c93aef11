"""The tasks that serve one agent's process. They fail together, and end together."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Supervisor:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Its result, or the first error of any task."""
        task = self.spawn(work)
        either: list[asyncio.Future[Any]] = [task, self._failure]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            self._failure.result()
        return task.result()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """An error in it ends the job. Till then it seems stuck, so the agent can't act on that."""

        async def guarded() -> T:
            try:
                return await work
            except Exception as error:
                if not self._failure.done():
                    self._failure.set_exception(error)
                never: asyncio.Future[T] = asyncio.get_running_loop().create_future()
                return await never

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it starts.
        return task

    def cancel(self) -> None:
        if not self._failure.cancel() and not self._failure.cancelled():
            self._failure.exception()  # Else asyncio would log it as unseen.
        for task in self._tasks:
            task.cancel()

    async def drain(self) -> None:
        """Returns once none is left, also of those that started meanwhile."""
        while self._tasks:
            self.cancel()
            await asyncio.wait(self._tasks, timeout=1)
