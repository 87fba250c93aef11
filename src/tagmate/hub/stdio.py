"""`tagmate agents mcp`: one client on standard input and output."""

import asyncio
import contextlib
import signal
import sys
import threading
from collections.abc import Callable
from typing import BinaryIO

from tagmate.config.logs import configure_logs
from tagmate.config.settings import Settings
from tagmate.core.tasks import Tasks
from tagmate.hub import protocol, retention
from tagmate.hub.door import open_door
from tagmate.hub.registering import Folders
from tagmate.hub.session import Session, open_hub

_LAST_CALLS = 1.0  # Seconds for calls in hand to finish, once the client has gone.


async def serve(settings: Settings, root: str) -> None:
    loop, calls, ended = asyncio.get_running_loop(), Tasks(), asyncio.Event()
    async with open_hub(settings) as hub:
        configure_logs(hub.redact)
        session, server = Session(hub, Folders(root)), protocol.Server()

        async def respond(line: bytes) -> None:
            if len(line) > protocol.MAX_BYTES:
                problem = f"A request can have {protocol.MAX_BYTES:,} bytes."
                _write(protocol.failure(None, protocol.INVALID, problem))
            elif answer := await server.answer(session, line):
                _write(answer)

        def heard(line: bytes) -> None:
            if not line:
                ended.set()
            elif line.strip():
                calls.start(respond(line), "hub call")

        for stop in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # On Windows.
                loop.add_signal_handler(stop, ended.set)
        async with open_door(session, root):
            hand_over = lambda line: loop.call_soon_threadsafe(heard, line)  # noqa: E731
            threading.Thread(target=_read, args=[hand_over], daemon=True).start()
            hub.tasks.start(retention.keep(hub.db, settings.data_dir), "hub retention")
            await ended.wait()
        await calls.drain(_LAST_CALLS)


def _read(hand_over: Callable[[bytes], object]) -> None:
    """In a thread, which works for pipes, files and Windows alike. An empty line is the end."""
    # Not sys.stdin, whose lock this thread would hold while the interpreter shuts down.
    with open(0, "rb", closefd=False) as source, contextlib.suppress(RuntimeError):
        while line := _line(source):
            hand_over(line)
        hand_over(b"")


def _line(source: BinaryIO) -> bytes:
    """Of one that is too long, only the start is kept."""
    try:
        line = rest = source.readline(protocol.MAX_BYTES + 1)
        while rest and not rest.endswith(b"\n"):
            rest = source.readline(protocol.MAX_BYTES)
    except OSError:
        return b""
    return line


def _write(answer: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(protocol.encode(answer) + b"\n")
        sys.stdout.buffer.flush()
