"""One thread writes. A transaction is one function, sent to that thread whole."""

import asyncio
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
from sqlalchemy import URL, Connection, Engine, Executable, create_engine, event
from sqlalchemy.dialects.sqlite import insert as upsert
from sqlalchemy.exc import DatabaseError

from tagmate.core.errors import TagmateError

__all__ = ["Database", "Row", "StoreError", "Tx", "connect", "dumps", "upsert"]

P = ParamSpec("P")
T = TypeVar("T")
Row = Any
Values = Mapping[str, Any]

_BATCH = 64


class StoreError(TagmateError):
    """The database could not be used."""


def dumps(value: Any) -> str:
    return orjson.dumps(value).decode()


def connect(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        # Transactions are begun by hand; other processes share the file, hence the timeout.
        connect_args={"isolation_level": None, "timeout": 30, "cached_statements": 512},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


class Tx:
    """A transaction. Its function may be run twice, so other effects belong in `then`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.after: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def run(self, statement: Executable, values: Values | Sequence[Values] | None = None) -> int:
        """Execute, and return the number of rows changed."""
        return self.connection.execute(statement, values).rowcount

    def all(self, statement: Executable, values: Values | None = None) -> Sequence[Row]:
        return self.connection.execute(statement, values).fetchall()

    def one(self, statement: Executable, values: Values | None = None) -> Row:
        """The first row, or None."""
        return self.connection.execute(statement, values).first()

    def then(self, callback: Callable[..., object], *args: Any) -> None:
        """Call back on the event loop after the commit, even if the caller is cancelled."""
        self.after.append((callback, args))


@dataclass(slots=True)
class _Job:
    work: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    after: Sequence[tuple[Callable[..., object], tuple[Any, ...]]] = ()


class Database:
    def __init__(self, path: Path) -> None:
        self._engine = connect(path)
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._readers = ThreadPoolExecutor(3, "tagmate-read")
        self._writer = threading.Thread(target=self._serve, name="tagmate-write", daemon=True)
        self._writer.start()

    def write(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Run `work` atomically and durably, in the order of the calls. Cancelling won't undo."""
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.put(_Job(lambda tx: work(tx, *args, **kwargs), future))
        return future

    async def read(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot, beside the writer: for searches and reports."""

        def read() -> T:
            with self._engine.connect() as connection:
                connection.exec_driver_sql("BEGIN")
                return work(Tx(connection), *args, **kwargs)

        return await self._loop.run_in_executor(self._readers, read)

    async def close(self) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._writer.join)
        await asyncio.to_thread(self._readers.shutdown)
        self._engine.dispose()

    def _serve(self) -> None:
        with self._engine.connect() as connection:
            closing = False
            while not closing:
                taken = [self._jobs.get()]
                while len(taken) < _BATCH and not self._jobs.empty():
                    taken.append(self._jobs.get())
                batch = [job for job in taken if job]
                closing = len(batch) < len(taken)
                # Waiting jobs share one fsync. If one fails, each gets its own transaction.
                if batch and not _commit(connection, batch) and len(batch) > 1:
                    for job in batch:
                        _commit(connection, [job])
                self._loop.call_soon_threadsafe(self._finish, batch)

    def _finish(self, batch: Sequence[_Job]) -> None:
        for job in batch:
            for callback, args in job.after:
                self._loop.call_soon(callback, *args)
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.result)


def _commit(connection: Connection, batch: Sequence[_Job]) -> bool:
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        for job in batch:
            tx = Tx(connection)
            job.result, job.error, job.after = job.work(tx), None, tx.after
        connection.commit()
    except Exception as error:
        connection.rollback()
        failure = error
        if isinstance(error, DatabaseError):
            failure = StoreError(f"The database could not be written: {error.orig}.")
            failure.__cause__ = error
        for job in batch:
            job.error, job.after = failure, ()
        return False
    return True
