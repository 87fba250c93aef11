"""`tagmate teams …`"""

from pathlib import Path
from typing import Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError


def register(app: typer.Typer) -> None:
    teams = typer.Typer(help="Set up the Microsoft Teams app.", no_args_is_help=True)
    teams.command()(package)
    app.add_typer(teams, name="teams")


def package(
    ctx: typer.Context,
    url: Annotated[
        str, typer.Option(help="An https:// page of yours. Teams links it for privacy and terms.")
    ],
    name: Annotated[str, typer.Option(help="The app's name in Teams.")] = "Tagmate",
    app_version: Annotated[
        str, typer.Option(metavar="X.Y.Z", help="Raise it to update the app.")
    ] = "1.0.0",
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it.")
    ] = Path("tagmate-teams.zip"),
) -> None:
    """Build the app package for TEAMS_APP_ID, to upload in the Teams admin center."""
    from tagmate.platforms.teams import package as teams
    from tagmate.platforms.teams.settings import guid

    app_id = guid(common.settings(ctx).env, "TEAMS_APP_ID")
    content = teams.package(teams.manifest(app_id, url, name, app_version))
    try:
        output.write_bytes(content)
    except OSError as error:
        raise TagmateError(f"{output} can't be written: {error.strerror}.") from None
    common.show(str(output))
