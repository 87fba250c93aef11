"""The server's life: start, say so, and drain on a signal."""

import asyncio
import contextlib
import os
import signal

import structlog
import typer

from tagmate.app import App, Role
from tagmate.cli import collector, common
from tagmate.cli.terminal.door import open_door
from tagmate.config.advice import unread_env_file
from tagmate.config.logs import configure_logs
from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError, Deposed, TagmateError
from tagmate.core.secrets import Redactor
from tagmate.monitoring.monitor import Monitor
from tagmate.platforms.local.names import shell_user
from tagmate.web import public
from tagmate.web.console import sessions
from tagmate.web.console.listener import Console

log = structlog.get_logger()


async def serve_until_stopped(
    settings: Settings, role: Role | None = None, *, invite: bool = False
) -> None:
    """With `invite`, it prints a sign-in link."""
    configure_logs(Redactor(settings.env), form=settings.tagmate_log_format)
    monitor = Monitor(role)
    try:
        async with monitor.watching(settings):
            await _until_a_signal(settings, monitor, invite)
    except Exception as error:
        if settings.tagmate_log_format == "text":
            raise
        known = isinstance(error, TagmateError)
        log.error("stopped", cause=str(error), exc_info=None if known else error)
        raise typer.Exit(1) from None


async def _until_a_signal(settings: Settings, monitor: Monitor, invite: bool) -> None:
    stop, up = asyncio.Event(), asyncio.Event()
    serving = asyncio.create_task(_keep_serving(settings, monitor, stop, up, invite))

    def on_signal(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)  # As safe as a crash: the next start resumes the work.
        stop.set()
        _say(settings, "Stopping once the work in hand is done. Interrupt again to stop now.")
        if not up.is_set():  # It may be standing by.
            serving.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    _say(settings, f"DATA_DIR is {settings.data_dir}")
    with contextlib.suppress(asyncio.CancelledError):
        await serving


async def _keep_serving(
    settings: Settings, monitor: Monitor, stop: asyncio.Event, up: asyncio.Event, invite: bool
) -> None:
    """It starts again, behind the same console, whenever Set-up has changed a setting."""
    working: Settings | None = None  # The last settings under which it started.
    role, observer = monitor.role, monitor.observer
    async with contextlib.aclosing(Console(os.environ, collector.settle)) as console:
        while not stop.is_set():
            mendable = settings.tagmate_console and not settings.temporal_address
            try:
                async with common.opened(
                    settings, serving=True, role=role, observer=observer, mendable=mendable
                ) as app:
                    up.set()
                    if role:
                        _say(settings, f"Now serving as {role}.")
                    first, working = working is None, settings
                    shown = console if role in (None, "web") else None
                    with monitor.serving(app):
                        await _serve(app, shown, stop, first, invite)
                if console.restart.is_set():
                    console.problem = ""
                    settings = console.saved_settings(settings)
            except Deposed as error:
                if not settings.temporal_address:
                    raise
                _say(settings, str(error))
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
            collector.settle()
        ends = (stop, console.restart) if console else (stop,)
        waits: list[asyncio.Task[object]] = [asyncio.create_task(end.wait()) for end in ends]
        # A token can be mended in a console that is listening, but not in a cluster's.
        mendable = bool(console and console.url and not app.services.settings.temporal_address)
        waits.append(asyncio.create_task(app.wait(mendable=mendable)))
        done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        for task in done:
            task.result()


async def _greet(app: App, url: str, invite: bool) -> None:
    settings = app.services.settings
    if app.services.leads and not (app.listeners or app.unheard):
        _say(
            settings,
            "No chat platform has a token, so only local channels are served. "
            f"Tokens go in {settings.env_file}.",
        )
        for adapter in () if url else app.services.registry.adapters.values():
            _say(settings, adapter.setup)
        for line in unread_env_file(settings):
            _say(settings, line)
    if url and invite:
        path = await app.services.db.write(sessions.shell_link, shell_user())
        _say(settings, f"\nOpen the console to set up and chat:\n\n    {url}{path}\n")
        _say(
            settings, "The link works once. `tagmate console` prints another. Ctrl-C stops Tagmate."
        )
    elif url:  # This may be a log that others read, so it gets no link.
        _say(
            settings, f"The console is at {url}. `tagmate console` prints a link that signs you in."
        )


def _say(settings: Settings, text: str) -> None:
    if settings.tagmate_log_format == "json":
        log.info(text.strip())
    else:
        common.say(text)
