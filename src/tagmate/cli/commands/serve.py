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
    """Serve each chat platform that has a token, until stopped."""
    with common.importing():
        from tagmate.cli.first_start import with_model
        from tagmate.cli.server import serve_until_stopped

    common.run(serve_until_stopped(with_model(ctx), role))


def start(ctx: typer.Context) -> None:
    settings = common.settings(ctx)
    with common.importing():
        from tagmate.cli.commands.talk import chat
        from tagmate.cli.first_start import model_problem, quiet_registry, unread_env_file

        registry = quiet_registry(settings)
    if registry.switched_on or registry.platforms:
        return serve(ctx)
    common.say(f"DATA_DIR is {settings.data_dir}")
    common.say("No chat platform has a token, so this is a local chat.")
    if not model_problem(settings, settings.llm_model):  # Else the advice on models says this.
        for line in unread_env_file(settings):
            common.say(line)
    return chat(ctx)
