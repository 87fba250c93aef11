"""What commands share. Importing it is cheap: each helper imports what it needs.

A command that acts on a channel reads:

    def example(ctx: typer.Context, channel: str) -> None:
        async def work() -> None:
            async with common.opened(common.settings(ctx)) as app:
                scope = await common.operator_scope(app.services, channel)

        common.run(work())
"""

import contextlib
import re
import sys
from collections.abc import AsyncIterator, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import typer

if TYPE_CHECKING:
    from tagmate.app import App, Plugin
    from tagmate.config.settings import Settings
    from tagmate.runtime.context import Scope
    from tagmate.runtime.services import Services

T = TypeVar("T")


def printable(text: str) -> str:
    """Text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)


def say(text: str) -> None:
    """Tell the person something, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def settings(ctx: typer.Context) -> "Settings":
    """From the environment and the file that `--env-file` names."""
    from tagmate.config.settings import load_settings

    return load_settings(ctx.find_root().obj)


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
    plugins: Iterable["Plugin"] = (),
    log_level: int | None = None,
) -> AsyncIterator["App"]:
    """A live Tagmate with its logs set up. Unless `serving`, it can run beside a server."""
    import logging

    from tagmate.app import running
    from tagmate.config.logs import configure_logs
    from tagmate.core.secrets import Redactor

    redact = Redactor(settings.env)
    configure_logs(redact, log_level or (logging.INFO if serving else logging.ERROR))
    async with running(settings, serving=serving, redact=redact, plugins=plugins) as app:
        yield app


async def operator_scope(services: "Services", name: str) -> "Scope":
    """The shell's user, as the operator, in the channel with this folder name or `#name`."""
    from tagmate.platforms.local.names import shell_user
    from tagmate.runtime.context import Scope
    from tagmate.store.channels import find_channel

    channel_id, channel = await services.db.read(find_channel, name)
    return Scope(services, channel_id, channel, shell_user())
