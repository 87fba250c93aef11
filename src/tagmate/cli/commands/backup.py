"""`tagmate backup` and `tagmate restore`"""

import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.config.settings import Settings
    from tagmate.runtime.services import Services
    from tagmate.store.backup import Manifest


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(restore)


def backup(
    ctx: typer.Context,
    path: Annotated[Path, typer.Argument(help="A new file, or a folder.")] = Path(),
    secrets: Annotated[
        bool, typer.Option("--secrets", help="Include DATA_DIR/.env and connectors' sign-ins.")
    ] = False,
) -> None:
    """Copy the database and files into one zip file, even while serving."""
    from tagmate.erasure.backups import back_up
    from tagmate.platforms.local.names import shell_user

    settings = common.settings(ctx)
    if not (settings.database_url or settings.database.exists()):
        raise TagmateError(f"There is nothing to back up: {settings.data_dir} has no database.")

    async def main() -> "tuple[Path, Manifest]":
        async with common.opened(settings, only=()) as app:
            return await back_up(app.services, shell_user(), common.expanded(path), secrets=secrets)

    written, manifest = common.run(main())
    print(written)
    common.say(f"Backed up {_contents(manifest)}.")
    if not secrets:
        common.say("It has no .env and no connector sign-ins. --secrets includes them.")


def restore(
    ctx: typer.Context,
    path: Annotated[Path, typer.Argument(help="A file that `tagmate backup` made.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the data that DATA_DIR has now.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Only check the backup.")] = False,
) -> None:
    """Check a backup, and put it in DATA_DIR. What was erased there since stays erased."""
    from tagmate.erasure import backups
    from tagmate.platforms.local.names import shell_user

    if check:
        return print(f"The backup is sound: {_contents(backups.check(common.expanded(path)))}.")
    settings = common.settings(ctx)
    work = backups.restore(
        settings, shell_user(), common.expanded(path), _opened, overwrite=overwrite
    )
    done = common.run(work)
    print(f"Restored {_contents(done.manifest)}, into {settings.data_dir}.")
    if done.erased:
        print(f"Messages left out, as they have been erased or have expired: {done.erased:,}.")
    for problem in done.problems:
        common.say(problem)
    return None


@contextlib.asynccontextmanager
async def _opened(settings: "Settings") -> AsyncIterator["Services"]:
    async with common.opened(settings) as app:
        yield app.services


def _contents(manifest: "Manifest") -> str:
    others = len(manifest.files) - 1
    made = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(manifest.made_at))
    return f"the database and {others:,} file{'s' * (others != 1)}, as of {made}"
