"""The server's life: start, say so, and drain on a signal."""

import asyncio
import contextlib
import gc
import os
import signal

from tagmate.app import App, Role
from tagmate.cli import common
from tagmate.cli.terminal.door import open_door
from tagmate.config.advice import unread_env_file
from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError, Deposed
from tagmate.platforms.local.names import shell_user
from tagmate.web import public
from tagmate.web.console import sessions
from tagmate.web.console.listener import Console


async def serve_until_stopped(
    settings: Settings, role: Role | None = None, *, invite: bool = False
) -> None:
    """With `invite`, it prints a sign-in link."""
    stop, up = asyncio.Event(), asyncio.Event()
    serving = asyncio.create_task(_keep_serving(settings, role, stop, up, invite))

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
    settings: Settings, role: Role | None, stop: asyncio.Event, up: asyncio.Event, invite: bool
) -> None:
    """It starts again, behind the same console, whenever Set-up has changed a setting."""
    working: Settings | None = None  # The last settings under which it started.
    async with contextlib.aclosing(Console(os.environ)) as console:
        while not stop.is_set():
            try:
                async with common.opened(settings, serving=True, role=role) as app:
                    up.set()
                    if role:
                        common.say(f"Now serving as {role}.")
                    first, working = working is None, settings
                    shown = console if role in (None, "web") else None
                    await _serve(app, shown, stop, first, invite)
                if console.restart.is_set():
                    console.problem = ""
                    settings = console.saved_settings(settings)
            except Deposed as error:
                if not settings.temporal_address:
                    raise
                common.say(str(error))
                up.clear()
            except ConfigError as error:
                if not (working and console.restart.is_set()) or console.problem:
                    raise
                settings, console.problem = working, str(error)


async def _serve(
    app: App, console: Console | None, stop: asyncio.Event, first: bool, invite: bool
) -> None:
    async with contextlib.AsyncExitStack() as stack:
        if console:
            stack.push_async_callback(console.finish_requests)
            stack.enter_context(console.showing(app))
        if app.services.leads:
            await stack.enter_async_context(open_door(app))
            await stack.enter_async_context(public.listening(app))
        if first:
            await _greet(app, console.url if console else "", invite)
            gc.freeze()  # What is loaded by now stays, so no collection needs to look at it.
        ends = (stop, console.restart) if console else (stop,)
        waits = [asyncio.create_task(end.wait()) for end in ends]
        # Whoever has just changed a token in the console needs it there to mend a wrong one.
        waits.append(asyncio.create_task(app.wait()) if first or app.vital else waits[0])
        done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        for task in done:
            task.result()


async def _greet(app: App, url: str, invite: bool) -> None:
    settings = app.services.settings
    if app.services.leads and not app.listeners:
        common.say(
            "No chat platform has a token, so only local channels are served. "
            f"Tokens go in {settings.env_file}."
        )
        for adapter in () if url else app.services.registry.adapters.values():
            common.say(adapter.setup)
        for line in unread_env_file(settings):
            common.say(line)
    if url and invite:
        path = await app.services.db.write(sessions.shell_link, shell_user())
        common.say(f"\nOpen the console to set up and chat:\n\n    {url}{path}\n")
        common.say("The link works once. `tagmate console` prints another. Ctrl-C stops Tagmate.")
    elif url:  # This may be a log that others read, so it gets no link.
        common.say(f"The console is at {url}. `tagmate console` prints a link that signs you in.")
