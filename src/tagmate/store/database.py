"""One thread writes. A transaction is one function, sent to that thread whole."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
from sqlalchemy import Connection, CursorResult, Executable
from sqlalchemy.dialects.sqlite import insert as upsert
from sqlalchemy.exc import DatabaseError

from tagmate.core.errors import TagmateError
from tagmate.core.observing import NOBODY, Observer
from tagmate.store import prepared
from tagmate.store.connections import Sqlite, Transactions, connect, driver_of, postgres, reason
from tagmate.store.prepared import Values

__all__ = ["FENCE", "Database", "Fenced", "Row", "StoreError", "Tx", "dumps", "upsert"]

P = ParamSpec("P")
T = TypeVar("T")
Row = Any

_BATCH = 64
_GATHER_SECONDS = 0.1


class StoreError(TagmateError):
    """The database could not be used."""


class Fenced(StoreError):
    """The work has passed to another process, so this one may write nothing more for it."""


# Set for a task whose writes hold only while this raises nothing. It shares their transaction.
FENCE: ContextVar[Callable[["Tx"], None] | None] = ContextVar("fence", default=None)


def dumps(value: Any) -> str:
    return orjson.dumps(value).decode()


class Tx:
    """A transaction. Its function may be run twice, so other effects belong in `then`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._driver = driver_of(connection) if connection.dialect.name == "sqlite" else None
        self.after: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def run(self, statement: Executable, values: Values | Sequence[Values] | None = None) -> int:
        """Execute, and return the number of rows changed."""
        if isinstance(values, Sequence):
            return self.connection.execute(statement, values).rowcount
        values = values or {}
        if self._driver and (ready := prepared.find(statement, values)):
            return ready.run(self._driver, values)
        return self._execute(statement, values).rowcount

    def all(self, statement: Executable, values: Values | None = None) -> Sequence[Row]:
        values = values or {}
        if self._driver and (ready := prepared.find(statement, values)):
            return ready.rows(self._driver, values)
        return self._execute(statement, values).fetchall()

    def one(self, statement: Executable, values: Values | None = None) -> Row:
        """The first row, or None."""
        values = values or {}
        if self._driver and (ready := prepared.find(statement, values)):
            return next(iter(ready.rows(self._driver, values, first=True)), None)
        return self._execute(statement, values).first()

    def then(self, callback: Callable[..., object], *args: Any) -> None:
        """Call back on the event loop after the commit, even if the caller is cancelled."""
        self.after.append((callback, args))

    def _execute(self, statement: Executable, values: Values) -> CursorResult[Any]:
        result = self.connection.execute(statement, values or None)
        if self._driver:
            prepared.learn(statement, values, result)
        return result


@contextmanager
def reading(where: Path | str) -> Iterator[Tx]:
    """One snapshot, for a command that only reads and so needs no threads."""
    engine = connect(where)
    try:
        if isinstance(where, Path):
            with engine.connect() as connection:
                connection.exec_driver_sql("BEGIN")
                yield Tx(connection)
        else:
            with postgres().Transactions(engine, threading.Event()).open(reading=True) as opened:
                yield Tx(opened)
    except DatabaseError as error:
        raise StoreError(f"The database could not be read: {reason(error)}.") from error
    finally:
        engine.dispose()


@dataclass(slots=True)
class _Job:
    work: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    fence: Callable[[Tx], None] | None
    result: Any = None
    error: Exception | None = None
    after: Sequence[tuple[Callable[..., object], tuple[Any, ...]]] = ()


class Database:
    def __init__(self, where: Path | str, observer: Observer = NOBODY) -> None:
        self._engine, self._observer = connect(where), observer
        self._closing = threading.Event()
        self._transactions: Transactions = (
            Sqlite(self._engine)
            if isinstance(where, Path)
            else postgres().Transactions(self._engine, self._closing)
        )
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._held: list[_Job] = []
        self._gathering = False
        self._readers = ThreadPoolExecutor(3, "tagmate-read")
        self._writer = threading.Thread(target=self._serve, name="tagmate-write", daemon=True)
        self._writer.start()

    def write(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Run `work` atomically and durably, in the order of the calls. Cancelling won't undo."""
        future = self._hold(lambda tx: work(tx, *args, **kwargs))
        self._release()
        return self._timed(future, "write")

    def write_unhurried(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """The same, but calls that follow each other closely wait a moment to share an fsync."""
        future = self._hold(lambda tx: work(tx, *args, **kwargs))
        if not self._gathering:
            self._gather()
        elif len(self._held) >= _BATCH:
            self._release()
        return future

    def _hold(self, work: Callable[[Tx], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self._loop.create_future()
        self._held.append(_Job(work, future, FENCE.get()))
        return future

    def _gather(self) -> None:
        self._gathering = bool(self._held)
        if self._gathering:
            self._release()
            self._loop.call_later(_GATHER_SECONDS, self._gather)

    def _release(self) -> None:
        for job in self._held:
            self._jobs.put(job)
        self._held.clear()

    async def read(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot, beside the writer: for searches and reports."""

        def read() -> T:
            try:
                with self._transactions.open(reading=True) as connection:
                    result = work(Tx(connection), *args, **kwargs)
                    connection.commit()  # Rolling back would drop the prepared statements.
                    return result
            except DatabaseError as error:
                raise StoreError(f"The database could not be read: {reason(error)}.") from error

        return await self._timed(self._loop.run_in_executor(self._readers, read), "read")

    def _timed(self, future: asyncio.Future[T], operation: str) -> asyncio.Future[T]:
        if self._observer:
            note, began = self._observer.note, time.perf_counter()
            future.add_done_callback(
                lambda _: note("database", operation=operation, seconds=time.perf_counter() - began)
            )
        return future

    def give_up_in(self, seconds: float) -> None:
        """From then on, transactions fail instead of waiting for a server that is away."""
        self._loop.call_later(seconds, self._closing.set)

    async def close(self) -> None:
        self._closing.set()
        self._release()
        self._jobs.put(None)
        await asyncio.to_thread(self._writer.join)
        await asyncio.to_thread(self._readers.shutdown)
        if isinstance(self._transactions, Sqlite):
            self._transactions.writer.close()
        self._engine.dispose()

    def _serve(self) -> None:
        closing = False
        while not closing:
            taken = [self._jobs.get()]
            while len(taken) < _BATCH and not self._jobs.empty():
                taken.append(self._jobs.get())
            batch = [job for job in taken if job]
            closing, began = len(batch) < len(taken), time.perf_counter()
            # Waiting jobs share one fsync. If one fails, each gets its own transaction.
            if batch and not _commit(self._transactions, batch) and len(batch) > 1:
                for job in batch:
                    _commit(self._transactions, [job])
            self._loop.call_soon_threadsafe(self._finish, batch, time.perf_counter() - began)

    def _finish(self, batch: Sequence[_Job], seconds: float) -> None:
        self._observer.note("committed", seconds=seconds)
        for job in batch:
            for callback, args in job.after:
                self._loop.call_soon(callback, *args)
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.result)


def _commit(transactions: Transactions, batch: Sequence[_Job], tries: int = 3) -> bool:
    try:
        with transactions.open(reading=False) as connection:
            for job in batch:
                tx = Tx(connection)
                if job.fence:
                    job.fence(tx)
                job.result, job.error, job.after = job.work(tx), None, tx.after
            transactions.commit(connection)
    except Exception as error:
        failure = error
        if isinstance(error, DatabaseError):
            if error.connection_invalidated and tries > 1:
                return _commit(transactions, batch, tries - 1)
            failure = StoreError(f"The database could not be written: {reason(error)}.")
            failure.__cause__ = error
        for job in batch:
            job.error, job.after = failure, ()
        return False
    return True
