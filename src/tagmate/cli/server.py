"""The server's life: start, say so, and drain on a signal."""

import asyncio
import gc
import os
import signal

from tagmate.cli import common
from tagmate.cli.first_start import unread_env_file
from tagmate.cli.terminal.door import open_door
from tagmate.config.settings import Settings
from tagmate.web import public


async def serve_until_stopped(settings: Settings) -> None:
    stop = asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)  # As safe as a crash: the next start resumes the work.
        stop.set()
        common.say("Stopping once the work in hand is done. Interrupt again to stop now.")

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    common.say(f"DATA_DIR is {settings.data_dir}")
    async with common.opened(settings, serving=True) as app, open_door(app), public.listening(app):
        gc.freeze()  # What is loaded by now stays, so no collection needs to look at it.
        if not app.listeners:
            common.say(
                "No chat platform has a token, so only local channels are served. "
                f"Tokens go in {settings.env_file}."
            )
            for adapter in app.services.registry.adapters.values():
                common.say(adapter.setup)
            for line in unread_env_file(settings):
                common.say(line)
        waits = asyncio.create_task(app.wait()), asyncio.create_task(stop.wait())
        done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        for task in done:
            task.result()
