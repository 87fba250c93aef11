"""`tagmate slack …`"""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    slack = typer.Typer(help="Set up the Slack app.", no_args_is_help=True)
    slack.command()(manifest)
    app.add_typer(slack, name="slack")


def manifest(
    agents: Annotated[
        bool,
        typer.Option("--agents", help="Use Slack's Agents feature: native streaming, no guests."),
    ] = False,
    name: Annotated[str, typer.Option(help="The app's name in Slack.")] = "Tagmate",
    url: Annotated[
        str | None,
        typer.Option(help="The public listener's https:// address, for events over HTTP."),
    ] = None,
) -> None:
    """Print an app manifest to paste at https://api.slack.com/apps."""
    import json

    from tagmate.platforms.slack import manifest as slack

    print(json.dumps(slack.manifest(name, agents, url), indent=2))
