"""`tagmate budget`: a channel's limits, and the installation's."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.cli.common import ChannelOption

if TYPE_CHECKING:
    from tagmate.commands.limits import Level


Limit = Annotated[str, typer.Argument(help="Such as max_usd_per_month.")]
Installation = Annotated[bool, typer.Option("--installation", help="For all channels together.")]
Default = Annotated[bool, typer.Option("--default", help="For each channel with none of its own.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(show)
    group.command("set")(set_limit)
    group.command()(reset)
    group.command()(grant)
    app.add_typer(group, name="budget")


def show(ctx: typer.Context, channel: ChannelOption = "") -> None:
    """Show what is used of each limit: a channel's, or the installation's."""
    if ctx.invoked_subcommand:
        if channel:
            raise typer.BadParameter(f"Put --channel after `{ctx.invoked_subcommand}`.")
        return
    from tagmate.commands import budget, limits

    standing = common.read_channel(ctx, channel or None, "commands", limits.standing)
    text = budget.describe(standing, "This channel" if channel else "This installation")
    _print(text.replace("- One person:", "- You (each person has this limit):"))
    for wait in standing.waiting:
        _print(f"- Run {wait.run.id} in {wait.run.place.channel.folder}: {wait.words}")


def set_limit(
    ctx: typer.Context,
    limit: Limit,
    amount: Annotated[str, typer.Argument(help="Such as 2M, 50 or none.")],
    channel: ChannelOption = "",
    default: Default = False,
    installation: Installation = False,
) -> None:
    """Write one limit into a BUDGET.md."""
    from tagmate.commands import budget, limits

    level = _level(channel, default, installation)
    changed = common.in_channel(
        ctx, channel or None, lambda scope: limits.set_limit(scope, limit, amount, level)
    )
    _print(budget.changed(*changed))
    if changed[1] == 0:
        common.say("That stops all spending there. A shell reads $50 as 0: write 50 or '$50'.")


def reset(
    ctx: typer.Context,
    limit: Limit,
    channel: ChannelOption = "",
    default: Default = False,
    installation: Installation = False,
) -> None:
    """Take one limit out of a BUDGET.md, so that the inherited one applies."""
    from tagmate.commands import limits

    level = _level(channel, default, installation)
    key = common.in_channel(
        ctx, channel or None, lambda scope: limits.reset_limit(scope, limit, level)
    )
    _print(f"{key} is no longer set there.")


def grant(
    ctx: typer.Context,
    amount: Annotated[str, typer.Argument(help="Such as 500k or 5usd.")] = "",
    channel: ChannelOption = "",
    installation: Installation = False,
    limit: Annotated[str, typer.Option(help="Such as max_usd_per_month.")] = "",
    run: Annotated[
        int | None, typer.Option(min=1, max=10**12, help="Raise the limit that this run waits at.")
    ] = None,
) -> None:
    """Allow more until the day, month or request is over. What waits then goes on."""
    from tagmate.commands import budget, limits

    if not channel and (run or not installation):
        raise typer.BadParameter("Name a --channel, or choose --installation with no --run.")
    if not amount and not run:  # Most likely a shell has taken $5 for a variable.
        raise typer.BadParameter("Say how much, such as 500k or 5usd, or name a --run.")
    granted = common.in_channel(
        ctx,
        channel or None,
        lambda s: limits.grant(s, amount, limit=limit, installation=installation, run_id=run),
    )
    _print(f"Granted. {budget.line(granted)}.")


def _level(channel: str, default: bool, installation: bool) -> "Level":
    """There is no default: a ceiling on the wrong channel would seem to be in force."""
    if bool(channel) + default + installation != 1:
        raise typer.BadParameter("Choose one of --channel, --default and --installation.")
    return "channel" if channel else "default" if default else "installation"


def _print(markdown: str) -> None:
    common.show(re.sub(r"\*\*|`", "", markdown))
