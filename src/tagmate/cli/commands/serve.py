"""`tagmate serve`, and `tagmate` alone."""

import typer

from tagmate.cli import common


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(ctx: typer.Context) -> None:
    """Serve each chat platform that has a token, until stopped."""
    import gc

    gc.disable()  # Importing makes many objects and no garbage. The server switches it back on.
    from tagmate.cli.first_start import with_model
    from tagmate.cli.server import serve_until_stopped

    common.run(serve_until_stopped(with_model(ctx)))


def start(ctx: typer.Context) -> None:
    serve(ctx)
