"""How terminals reach a server: a loopback port, with its secrets in a file in DATA_DIR."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator

from tagmate.app import App
from tagmate.cli.terminal.line import DOOR_FILE, MAX_LINE
from tagmate.cli.terminal.visit import Visit
from tagmate.config.text import write_text
from tagmate.core.tasks import Tasks

_KNOCK_SECONDS = 3


@contextlib.asynccontextmanager
async def open_door(app: App) -> AsyncIterator[None]:
    """Leaving admits no more terminals. Those inside stay while the server drains."""
    knock, reply = secrets.token_hex(16), secrets.token_hex(16)
    tasks = Tasks()
    visits: set[Visit] = set()

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            expected = f"{knock}\n".encode()
            try:
                heard = await asyncio.wait_for(reader.readexactly(len(expected)), _KNOCK_SECONDS)
            except (OSError, EOFError):
                return
            if secrets.compare_digest(heard, expected):
                writer.write(f"{reply}\n".encode())
                visits.add(visit := Visit(app, reader, writer))
                try:
                    await visit.run()
                finally:
                    visits.remove(visit)

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.start(admit(reader, writer), "terminal")

    async def see_out() -> None:
        for visit in list(visits):
            await visit.report()
        await tasks.drain(0)

    app.services.registry.on_stop(see_out)
    server = await asyncio.start_server(connected, "127.0.0.1", 0, limit=MAX_LINE)
    path = app.services.settings.data_dir / DOOR_FILE
    door = {"port": server.sockets[0].getsockname()[1], "knock": knock, "reply": reply}
    try:
        await asyncio.to_thread(write_text, path, json.dumps(door))
        yield
    finally:
        with contextlib.suppress(OSError):
            if knock in path.read_text():  # A gateway that was deposed finds its successor's.
                path.unlink()
        server.close()
