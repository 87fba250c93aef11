"""With no server, the terminal runs a Tagmate of its own, in a thread."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Iterator

from tagmate.cli import common
from tagmate.cli.terminal.line import MAX_LINE, Line, encode
from tagmate.cli.terminal.visit import Visit
from tagmate.config.settings import Settings
from tagmate.core.errors import TagmateError


@contextlib.contextmanager
def own_tagmate(settings: Settings) -> Iterator[Line]:
    ours, theirs = socket.socketpair()

    def host() -> None:
        with theirs:
            try:
                common.run(_host(settings, theirs.dup()))
            except TagmateError as error:
                with contextlib.suppress(OSError):
                    theirs.sendall(encode({"kind": "error", "text": str(error)}))

    thread = threading.Thread(target=host, daemon=True)
    thread.start()
    try:
        with contextlib.closing(Line(ours)) as line:
            yield line
    finally:
        thread.join()


async def _host(settings: Settings, connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=MAX_LINE)
    with contextlib.closing(writer):
        async with common.opened(settings) as app:
            await Visit(app, reader, writer).run()
