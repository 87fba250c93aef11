"""The server's life: start, say so, and drain on a signal."""

import asyncio
import contextlib
import gc
import os
import signal

from tagmate.app import App, Role
from tagmate.cli import common
from tagmate.cli.first_start import unread_env_file
from tagmate.cli.terminal.door import open_door
from tagmate.config.settings import Settings
from tagmate.core.errors import Deposed
from tagmate.web import public


async def serve_until_stopped(settings: Settings, role: Role | None = None) -> None:
    stop, up = asyncio.Event(), asyncio.Event()
    serving = asyncio.create_task(_keep_serving(settings, role, stop, up))

    def on_signal(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)  # As safe as a crash: the next start resumes the work.
        stop.set()
        common.say("Stopping once the work in hand is done. Interrupt again to stop now.")
        if not up.is_set():  # It may be standing by.
            serving.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    common.say(f"DATA_DIR is {settings.data_dir}")
    with contextlib.suppress(asyncio.CancelledError):
        await serving


async def _keep_serving(
    settings: Settings, role: Role | None, stop: asyncio.Event, up: asyncio.Event
) -> None:
    while not stop.is_set():
        try:
            async with common.opened(settings, serving=True, role=role) as app:
                up.set()
                if role:
                    common.say(f"Now serving as {role}.")
                await _serve(app, stop)
        except Deposed as error:
            if not settings.temporal_address:
                raise
            common.say(str(error))
            up.clear()


async def _serve(app: App, stop: asyncio.Event) -> None:
    async with contextlib.AsyncExitStack() as stack:
        if app.services.leads:
            await stack.enter_async_context(open_door(app))
            await stack.enter_async_context(public.listening(app))
            if not app.listeners:
                _say_no_platform(app)
        gc.freeze()  # What is loaded by now stays, so no collection needs to look at it.
        waits = asyncio.create_task(app.wait()), asyncio.create_task(stop.wait())
        done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        for task in done:
            task.result()


def _say_no_platform(app: App) -> None:
    settings = app.services.settings
    common.say(
        "No chat platform has a token, so only local channels are served. "
        f"Tokens go in {settings.env_file}."
    )
    for adapter in app.services.registry.adapters.values():
        common.say(adapter.setup)
    for line in unread_env_file(settings):
        common.say(line)
