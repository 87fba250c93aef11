"""`tagmate ambient`: a channel's ambient mode and heartbeat, as the operator."""

from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.cli.common import HOME_CHANNEL, ChannelOption

if TYPE_CHECKING:
    from tagmate.proactive.ambient.policy import Mode
    from tagmate.runtime.context import Scope


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Let it speak up unasked, and see why it did.", no_args_is_help=True)
    for command in (status, on, dry_run, off, log):
        group.command()(command)
    app.add_typer(group, name="ambient")


def status(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Print the mode, the limits and today's use."""
    _show(ctx, channel, None)


def on(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Start ambient mode and the heartbeat."""
    _show(ctx, channel, "on")


def dry_run(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Record what it would do, and post nothing."""
    _show(ctx, channel, "dry-run")


def off(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Speak only when asked."""
    _show(ctx, channel, "off")


def log(
    ctx: typer.Context,
    channel: ChannelOption = HOME_CHANNEL,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=100_000, help="How many to print.")
    ] = 50,
) -> None:
    """Print its decisions and their reasons, newest first."""

    async def work(scope: "Scope") -> list[str]:
        from tagmate.proactive.ambient import changes, commands
        from tagmate.proactive.ambient.policy import policy_of

        zone = policy_of(scope.config, scope.channel).zone
        found = await changes.decisions(scope, limit)
        return [commands.decision_line(decision, zone, "“{}”".format) for decision in found]

    lines = common.read_channel(ctx, channel, "ambient", work)
    common.show("\n".join(lines), common.none_in(channel, "decisions"))


def _show(ctx: typer.Context, channel: str, mode: "Mode | None") -> None:
    async def work(scope: "Scope") -> list[str]:
        from tagmate.proactive.ambient import changes, commands

        now = await (changes.set_mode(scope, mode) if mode else changes.status(scope))
        common.say(f"In #{scope.channel.name or scope.channel.id} ({scope.channel.folder}):")
        return commands.status_lines(now)

    if mode:
        common.show("\n".join(common.in_channel(ctx, channel, work)))
    else:
        common.show("\n".join(common.read_channel(ctx, channel, "ambient", work)))
