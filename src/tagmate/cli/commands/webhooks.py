"""`tagmate webhooks`: what can start work in a channel from outside."""

import sys
from typing import TYPE_CHECKING

import typer

from tagmate.cli import common
from tagmate.core.errors import ConfigError

if TYPE_CHECKING:
    from tagmate.runtime.context import Scope

HOME = common.HOME_CHANNEL


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="See a channel's webhooks and alert bots.", no_args_is_help=True)
    group.command("list")(list_webhooks)
    group.command()(bots)
    app.add_typer(group, name="webhooks")


def list_webhooks(ctx: typer.Context, channel: common.ChannelOption = HOME) -> None:
    """List the webhooks with their addresses. A missing secret makes the exit status 1."""
    from tagmate.proactive.events import hooks

    async def show(scope: "Scope") -> bool:
        settings, broken = scope.services.settings, False
        host = settings.tagmate_public_host
        base = f"http://{f'[{host}]' if ':' in host else host}:{settings.tagmate_public_port}"
        for webhook in (found := hooks.list_webhooks(scope)):
            address = base + hooks.PATH.format(folder=scope.channel.folder, name=webhook.name)
            proof = "GitHub signature" if webhook.github_secret else "bearer token"
            print(common.printable(f"{webhook.name}\t{address}\t{proof} from {webhook.variable}"))
            try:
                webhook.secret(settings.env)
            except ConfigError as error:
                common.say(str(error))
                broken = True
        if not found:
            common.say(f"No webhooks. Add a [[webhook]] to {scope.folder / 'tools.toml'}.")
        return broken

    sys.exit(common.in_channel(ctx, channel, show))


def bots(ctx: typer.Context, channel: common.ChannelOption = HOME) -> None:
    """List the bots that have written in the channel, with the ids that alerts take."""
    from tagmate.proactive.events import alerts

    found = common.in_channel(ctx, channel, alerts.known_bots)
    for bot_id, name in found.items():
        print(common.printable(f"{bot_id}\t{name}"))
    if not found:
        common.say("No bot has written here.")
