"""`tagmate webhooks`: what can start work in a channel from outside."""

import sys
from typing import TYPE_CHECKING

import typer

from tagmate.cli import common, reports
from tagmate.cli.common import HOME_CHANNEL, ChannelOption
from tagmate.core.errors import ConfigError

if TYPE_CHECKING:
    from tagmate.runtime.context import Scope


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="See a channel's webhooks and alert bots.", no_args_is_help=True)
    group.command("list")(list_webhooks)
    group.command()(bots)
    app.add_typer(group, name="webhooks")


def list_webhooks(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """List the webhooks with their addresses. A missing secret makes the exit status 1."""
    from tagmate.proactive.events import hooks

    async def show(scope: "Scope") -> bool:
        settings, broken = scope.services.settings, False
        base = common.public_url(settings)
        for webhook in (found := hooks.list_webhooks(scope)):
            address = base + hooks.PATH.format(folder=scope.channel.folder, name=webhook.name)
            proof = "GitHub signature" if webhook.github_secret else "bearer token"
            common.show(f"{webhook.name}\t{address}\t{proof} from {webhook.variable}")
            try:
                webhook.secret(settings.env)
            except ConfigError as error:
                common.say(str(error))
                broken = True
        if not found:
            common.say(f"No webhooks. Add a [[webhook]] to {scope.folder / 'tools.toml'}.")
        return broken

    sys.exit(common.read_channel(ctx, channel, "events", show))


def bots(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """List the bots that have written in the channel, with the ids that alerts take."""
    from tagmate.proactive.events import alerts

    found = common.read_channel(ctx, channel, "events", alerts.known_bots)
    reports.tabbed(found.items(), common.none_in(channel, "bot has written"))
