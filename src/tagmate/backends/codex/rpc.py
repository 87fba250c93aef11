"""The App Server's protocol: JSON-RPC, a message a line, with requests in both directions."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any

import orjson

from tagmate.core.errors import ModelError

Json = dict[str, Any]

MAX_MESSAGE = 64 * 2**20  # A generated image comes whole.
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
            async for line in self._lines():
                self._sort(orjson.loads(line))
            self._failure = Ended("Codex ended unexpectedly.")
        except (ValueError, TypeError, AttributeError):
            self._failure = ModelError("Codex sent something that I could not read.")
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(self._failure)
        self.tell(self._failure)

    async def _lines(self) -> AsyncIterator[bytearray]:
        pending = bytearray()
        while piece := await self._output.read(2**18):
            pending += piece
            if b"\n" in piece:
                *lines, pending = pending.split(b"\n")
                for line in filter(None, lines):
                    yield line
            if len(pending) > MAX_MESSAGE:
                raise ValueError("too long")

    def _sort(self, message: Json) -> None:
        if "method" in message:
            self.tell(message)
        elif (answer := self._waiting.pop(message.get("id", 0), None)) and not answer.done():
            if error := message.get("error"):
                answer.set_exception(Refused(f"Codex refused: {error.get('message', ''):.300}"))
            else:
                answer.set_result(message.get("result") or {})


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
