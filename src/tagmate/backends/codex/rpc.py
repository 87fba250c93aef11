"""The App Server's protocol: JSON-RPC, a message a line, with requests in both directions."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any

import orjson

from tagmate.core.errors import ModelError

Json = dict[str, Any]

_SAVE_SECONDS = 5


class Refused(ModelError):
    """It answered a request with an error."""


class Ended(ModelError):
    """Its output closed."""


class AppServer:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._inbox: asyncio.Queue[Json | BaseException] = asyncio.Queue()
        self._failure: ModelError | None = None

    def send(self, **message: Any) -> None:
        if not self._input.is_closing():
            self._input.write(orjson.dumps(message) + b"\n")

    async def ask(self, method: str, **params: Any) -> Json:
        if self._failure:
            raise self._failure
        number = next(self._ids)
        self._waiting[number] = answer = asyncio.Future[Json]()
        self.send(id=number, method=method, params=params)
        return await answer

    async def next(self) -> Json:
        """Its next notification, or request if that has an `id`."""
        message = await self._inbox.get()
        if isinstance(message, BaseException):
            raise message
        return message

    def tell(self, news: Json | BaseException) -> None:
        """Have `next` give or raise this, in its turn."""
        self._inbox.put_nowait(news)

    async def listen(self) -> None:
        try:
            while True:
                if line := (await self._output.readuntil()).strip():
                    self._sort(orjson.loads(line))
        except asyncio.IncompleteReadError:
            self._failure = Ended("Codex ended unexpectedly.")
        except (ValueError, TypeError, asyncio.LimitOverrunError):
            self._failure = ModelError("Codex sent something that I could not read.")
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(self._failure)
        self.tell(self._failure)

    def _sort(self, message: Any) -> None:
        match message:
            case {"method": str()} if isinstance(message.get("params") or {}, dict):
                self.tell(message)
            case {"id": number, "error": {"message": str(reason)}}:
                if answer := self._asked(number):
                    answer.set_exception(Refused(f"Codex refused: {reason:.300}"))
            case {"id": number, "result": dict() | None as result}:
                if answer := self._asked(number):
                    answer.set_result(result or {})
            case _:
                raise ValueError("it is not JSON-RPC")

    def _asked(self, number: Any) -> asyncio.Future[Json] | None:
        answer = self._waiting.pop(number, None)
        return answer if answer and not answer.done() else None


@contextlib.asynccontextmanager
async def connected(process: asyncio.subprocess.Process) -> AsyncIterator[AppServer]:
    """Left with no error, it lets the process save and end. Killing it is for the caller."""
    assert process.stdin
    server = AppServer(process)
    listening = asyncio.create_task(server.listen())
    try:
        await server.ask(
            "initialize",
            clientInfo={"name": "tagmate", "version": "1"},
            capabilities={"experimentalApi": True},
        )
        server.send(method="initialized")
        yield server
        process.stdin.close()
        await asyncio.wait([listening], timeout=_SAVE_SECONDS)
    finally:
        listening.cancel()
