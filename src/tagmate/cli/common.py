"""What commands share. Importing it is cheap: each helper imports what it needs.

A command that acts on a channel reads:

    def example(ctx: typer.Context, channel: common.ChannelOption = common.HOME_CHANNEL) -> None:
        async def work(scope: "Scope") -> str: ...

        common.show(common.in_channel(ctx, channel, work))
"""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from tagmate.core.errors import ConfigError

if TYPE_CHECKING:
    from tagmate.app import App, Role
    from tagmate.config.settings import Settings
    from tagmate.core.observing import Observer
    from tagmate.runtime.context import Scope
    from tagmate.runtime.services import Services

T = TypeVar("T")

HOME_CHANNEL = "local-general"  # Where `tagmate ask` and `tagmate chat` talk by default.
ChannelOption = Annotated[
    str, typer.Option("--channel", "-c", help="A channel's folder name, id or '#name'.")
]


def printable(text: str) -> str:
    """Text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)


def show(text: str, otherwise: str = "") -> None:
    """Print a result, or else say why there is none."""
    if text:
        print(printable(text), flush=True)
    elif otherwise:
        say(otherwise)


def say(text: str) -> None:
    """Tell the person something, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def none_in(channel: str, what: str) -> str:
    """An empty answer says where it looked, since the channel may not have been named."""
    return f"No {what} in {channel}." + " For another channel, add -c." * (channel == HOME_CHANNEL)


def expanded(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, it leaves a `~name` that is nobody's as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def settings(ctx: typer.Context) -> "Settings":
    """From the environment and the file that `--env-file` names."""
    from tagmate.config.settings import load_settings

    return load_settings(ctx.find_root().obj)


def public_url(settings: "Settings") -> str:
    host = settings.tagmate_public_host
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.tagmate_public_port}"


def typed_lines(take: Callable[[str], object], most: int | None = None) -> None:
    """Has the running loop call `take` with each line of standard input, and then with "".

    The thread can't keep the command from ending, and holds no buffer's lock at the exit.
    """
    import asyncio
    import threading

    loop = asyncio.get_running_loop()

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError), open(0, "rb", 0, closefd=False) as typed:
                for line in itertools.islice(typed, most):
                    loop.call_soon_threadsafe(take, line.decode(errors="replace"))
            loop.call_soon_threadsafe(take, "")

    threading.Thread(target=read, daemon=True).start()


async def prompt(question: str) -> str:
    """The line that is typed in answer. The loop goes on meanwhile, so Ctrl-C works."""
    import asyncio

    lines = asyncio.Queue[str]()
    print(question, end="", file=sys.stderr, flush=True)
    typed_lines(lines.put_nowait, 1)
    return await lines.get()


def run(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        import asyncio

        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


@contextlib.asynccontextmanager
async def opened(
    settings: "Settings",
    *,
    serving: bool = False,
    role: "Role | None" = None,
    observer: "Observer | None" = None,
    mendable: bool = False,
    only: Collection[str] | None = None,
) -> AsyncIterator["App"]:
    """A live Tagmate with its logs set up. Unless `serving`, it can run beside a server."""
    import logging

    from tagmate.app import running
    from tagmate.config.logs import configure_logs
    from tagmate.core.observing import NOBODY
    from tagmate.core.secrets import Redactor

    redact, form = Redactor(settings.env), settings.tagmate_log_format if serving else "text"
    configure_logs(redact, logging.INFO if serving else logging.ERROR, form)
    how: dict[str, Any] = {"only": only, "role": role, "observer": observer or NOBODY}
    async with running(settings, serving=serving, redact=redact, mendable=mendable, **how) as app:
        yield app


async def operator_scope(services: "Services", name: str) -> "Scope":
    """The shell's user, as the operator, in the channel with this folder name, id or `#name`."""
    from tagmate.platforms.local.names import local_channel, shell_user
    from tagmate.runtime.context import Scope
    from tagmate.store.channels import all_channels, find_channel, save_channel

    # It need not have been talked in yet. Those with a dot are the hub's.
    if name.strip().lower().startswith("local-") and "." not in name:
        local = local_channel(name)
        if local not in (await services.db.read(all_channels)).values():
            await services.db.write(save_channel, local)
    channel_id, channel = await services.db.read(find_channel, name)
    return Scope(services, channel_id, channel, shell_user())


async def _scope(services: "Services", name: str | None) -> "Scope":
    if name is not None:
        return await operator_scope(services, name)
    from tagmate.commands.limits import outside_channels
    from tagmate.platforms.local.names import shell_user

    return outside_channels(services, shell_user())


def in_channel(ctx: typer.Context, name: str | None, work: Callable[["Scope"], Awaitable[T]]) -> T:
    """Do `work` as the operator in a channel, or in none, whether or not a server is running."""

    async def there(services: "Services") -> T:
        return await work(await _scope(services, name))

    return with_services(settings(ctx), there)


def read_channel(
    ctx: typer.Context, name: str | None, plugin: str, look: Callable[["Scope"], Awaitable[T]]
) -> T:
    """As `in_channel`, but sooner, since only the plugin that is looked at is loaded.

    It is not for reading in or printing a file's text: other plugins name secrets to take out.
    """

    async def main() -> T:
        async with opened(settings(ctx), only=[plugin]) as app:
            if _readable(scope := await _scope(app.services, name)):
                return await look(scope)
        async with opened(settings(ctx)) as app:  # Its files have other plugins' tables, or faults.
            return await look(await _scope(app.services, name))

    return run(main())


def _readable(scope: "Scope") -> bool:
    try:
        return scope.config is not None
    except ConfigError:
        return False


def with_services(settings: "Settings", work: Callable[["Services"], Awaitable[T]]) -> T:
    async def main() -> T:
        async with opened(settings) as app:
            return await work(app.services)

    return run(main())


def write(settings: "Settings", change: Callable[..., T], *args: object) -> T:
    """One transaction on a database that is up to date, without loading a Tagmate."""
    from tagmate.store.database import Database

    async def main() -> T:
        db = Database(settings.store)
        try:
            return await db.write(change, *args)
        finally:
            await db.close()

    return run(main())
