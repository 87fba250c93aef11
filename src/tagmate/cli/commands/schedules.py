"""`tagmate schedules`: a channel's schedules, as the operator."""

import typer

from tagmate.cli import common, reports
from tagmate.cli.common import HOME_CHANNEL, ChannelOption


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="See and manage a channel's schedules.", no_args_is_help=True)
    group.command("list")(list_schedules)
    for command in (pause, resume, run, delete):
        group.command()(command)
    app.add_typer(group, name="schedules")


def list_schedules(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """List the schedules: number, state, times, creator and instruction."""
    from tagmate.proactive.schedules import changes, commands

    found = common.read_channel(ctx, channel, "schedules", changes.list_schedules)
    rows = (
        (s.id, commands.state(s), commands.timing(s), s.creator_name, s.instruction) for s in found
    )
    reports.tabbed(rows, common.none_in(channel, "schedules"))


def pause(ctx: typer.Context, number: int, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Pause a schedule."""
    _do(ctx, channel, "pause", number)


def resume(ctx: typer.Context, number: int, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Start a paused schedule again."""
    _do(ctx, channel, "resume", number)


def run(ctx: typer.Context, number: int, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Have the server run a schedule now, or as soon as it starts."""
    _do(ctx, channel, "run", number)


def delete(ctx: typer.Context, number: int, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Delete a schedule."""
    _do(ctx, channel, "delete", number)


def _do(ctx: typer.Context, channel: str, command: str, number: int) -> None:
    from tagmate.proactive.schedules import commands

    work = getattr(commands, command)
    common.show(common.in_channel(ctx, channel, lambda scope: work(scope, number)))
