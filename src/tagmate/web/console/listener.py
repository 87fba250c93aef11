"""The console's port. It is bound at once, and the web framework loads at the first request."""

import asyncio
import contextlib
import errno
import importlib
import socket
from collections.abc import Callable, Iterator, Mapping

import structlog

from tagmate.app import App
from tagmate.config.settings import Settings, load_settings
from tagmate.config.text import write_text
from tagmate.core.errors import TagmateError
from tagmate.core.news import SETUP
from tagmate.core.tasks import Tasks
from tagmate.web.console.address import address_file
from tagmate.web.ports import bind

log = structlog.get_logger()

DEFAULT_PORT = 8460
_RESTART_SECONDS = 60
_FINISH_SECONDS = 3
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Console:
    """It outlives the `App` behind it, which starts again when Set-up changes a setting."""

    def __init__(
        self, environ: Mapping[str, str], loaded: Callable[[], None] = lambda: None
    ) -> None:
        self.environ = environ  # What is set here overrides the file that Set-up writes.
        self.url = ""  # Empty while it is not listening.
        self.restart = asyncio.Event()  # For whoever runs the app to act on.
        self.problem = ""  # Why the last restart could not use the new settings.
        self._loaded = loaded  # Called once the first visit has had the pages imported.
        self._app: asyncio.Future[App] = asyncio.get_running_loop().create_future()
        self._tasks = Tasks()
        self._requests: set[asyncio.Future[None]] = set()

    async def app(self) -> App:
        """During a restart, this waits for the next one."""
        try:
            return await asyncio.wait_for(asyncio.shield(self._app), _RESTART_SECONDS)
        except TimeoutError:
            raise TagmateError("Tagmate is starting. Try again in a moment.") from None

    @contextlib.contextmanager
    def showing(self, app: App) -> Iterator[None]:
        settings = app.services.settings
        if not self.url and settings.tagmate_console:
            self._listen(settings)
        self.restart.clear()
        self._app.set_result(app)
        try:
            yield
        finally:
            self._withdraw()
            if not self.restart.is_set():
                address_file(settings).unlink(missing_ok=True)
            app.services.news.deliver(SETUP)

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        self._requests.add(request := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self._requests.remove(request)
            request.set_result(None)

    async def finish_requests(self) -> None:
        """Before the app that they use is closed."""
        if self._requests:
            await asyncio.wait(self._requests, timeout=_FINISH_SECONDS)

    def is_showing(self, app: App) -> bool:
        return self._app.done() and self._app.result() is app

    def apply_settings(self) -> None:
        """Have the app start again. Requests from now on are answered by the new one."""
        self._withdraw()
        self.restart.set()

    def saved_settings(self, before: Settings) -> Settings:
        environ = {**self.environ, "DATA_DIR": str(before.data_dir)}
        return load_settings(before.env_file if before.env_file.is_file() else None, environ)

    async def aclose(self) -> None:
        await self._tasks.drain(0)

    def _withdraw(self) -> None:
        if self._app.done():
            self._app = asyncio.get_running_loop().create_future()

    def _listen(self, settings: Settings) -> None:
        host, port = settings.tagmate_host, settings.tagmate_port
        try:
            listener = _bind(host, port)
        except OSError as error:  # Chat goes on without it.
            where, fix = f"{host}:{port or DEFAULT_PORT}", "Set TAGMATE_HOST and TAGMATE_PORT."
            log.error(f"the console can't listen on {where}", cause=error.strerror, fix=fix)
            address_file(settings).unlink(missing_ok=True)
            return
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
        host = _EVERYWHERE.get(host, host)
        local = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        self.url = settings.tagmate_console_url or local
        write_text(address_file(settings), self.url)
        self._tasks.start(self._serve(listener), "console").add_done_callback(
            lambda _: listener.close()
        )

    async def _serve(self, listener: socket.socket) -> None:
        loop, knocked = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(listener.fileno(), knocked.set)
        try:
            await knocked.wait()  # The connection waits in the kernel's queue meanwhile.
        finally:
            loop.remove_reader(listener.fileno())
        site = await asyncio.to_thread(importlib.import_module, "tagmate.web.console.site")
        application = await asyncio.to_thread(site.application, self)
        self._loaded()
        await site.serve(application, listener)


def _bind(host: str, port: int | None) -> socket.socket:
    try:
        return bind(host, DEFAULT_PORT if port is None else port)
    except OSError as error:
        if port is not None or error.errno != errno.EADDRINUSE:
            raise
        return bind(host, 0)
