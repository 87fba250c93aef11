"""`tagmate migrate`: bringing the database up to date, or moving it to PostgreSQL."""

from typing import Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import ConfigError


def register(app: typer.Typer) -> None:
    app.command()(migrate)


def migrate(
    ctx: typer.Context,
    to: Annotated[
        str | None, typer.Option(metavar="URL", help="Move from SQLite to this PostgreSQL.")
    ] = None,
) -> None:
    """Bring the database up to date, as a start does, or move it to PostgreSQL."""
    from tagmate.config.settings import prepare_data_dir
    from tagmate.runtime.recovery import alone, ownership
    from tagmate.store.migrate import migrate, revisions

    settings = common.settings(ctx)
    if to is None:
        prepare_data_dir(settings)
        migrate(settings.store)
        return common.say(f"The database is at revision {revisions()[-1]}.")
    if not settings.database.exists():
        raise ConfigError(f"There is nothing to move: {settings.database} does not exist.")
    with ownership(settings.data_dir, serving=True):
        migrate(settings.database)
    with alone(settings.data_dir):  # Any other process would go on writing to the old one.
        migrate(to.strip())
        from tagmate.store.postgres.moving import move

        move(settings.database, to.strip(), lambda table, rows: common.say(f"{table}: {rows:,}"))
    return common.say(
        "Every row was moved, and read back the same. Set DATABASE_URL to that address in "
        f"{settings.env_file}, where the agent hub finds it too, and start Tagmate. "
        f"Once it works, delete {settings.database}: erasure no longer reaches it."
    )
