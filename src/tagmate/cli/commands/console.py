"""`tagmate console`."""

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError


def register(app: typer.Typer) -> None:
    app.command()(console)


def console(ctx: typer.Context) -> None:
    """Print a one-time link that signs you in to the running server's console."""
    from tagmate.cli.terminal.line import call_server
    from tagmate.platforms.local.names import shell_user
    from tagmate.web.console import sessions
    from tagmate.web.console.address import address

    settings = common.settings(ctx)
    # After a crash, another program may have the port, and must not be handed a link.
    if not settings.temporal_address:
        if not (line := call_server(settings.data_dir)):
            raise TagmateError(f"No Tagmate is serving {settings.data_dir}. Start it: tagmate")
        line.close()
    if not (url := address(settings)):
        raise TagmateError("The console is off, or could not listen. See the server's log.")

    print(url + common.write(settings, sessions.shell_link, shell_user()))
    common.say(f"It works once, within {sessions.LINK_SECONDS // 60} minutes.")
