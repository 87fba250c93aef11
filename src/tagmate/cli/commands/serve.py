"""`tagmate serve`, and `tagmate` alone."""

from typing import Annotated, Literal

import typer

from tagmate.cli import common


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    ctx: typer.Context,
    role: Annotated[
        Literal["gateway", "worker", "web"] | None,
        typer.Option(help="In a cluster, do only this part.", case_sensitive=False),
    ] = None,
) -> None:
    """Serve local channels and each chat platform that has a token, until stopped."""
    from tagmate.cli.first_start import with_model
    from tagmate.cli.server import serve_until_stopped

    common.run(serve_until_stopped(with_model(ctx), role))


def start(ctx: typer.Context) -> None:
    """Unlike `serve`, it starts with no model, since the console is where to choose one."""
    settings = common.settings(ctx)
    if not settings.tagmate_console:
        return serve(ctx)
    from tagmate.cli.first_start import channel_model_problem, quiet_registry
    from tagmate.cli.server import serve_until_stopped

    registry = quiet_registry(settings)

    has_platform = registry.switched_on or registry.platforms
    unfinished = not has_platform or bool(channel_model_problem(registry))
    return common.run(serve_until_stopped(settings, invite=unfinished))
