"""`tagmate skills`: a channel's skills, as the operator."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.cli.common import HOME_CHANNEL, ChannelOption

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

Name = Annotated[str, typer.Argument(metavar="SKILL")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Review and manage a channel's skills.", no_args_is_help=True)
    group.command("list")(list_skills)
    for command in (show, history, approve, reject, archive, restore, undo, delete):
        group.command()(command)
    app.add_typer(group, name="skills")


def list_skills(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """List the skills. Broken files are named, and make the exit status 1."""
    from tagmate.skills import changes, commands

    entries, problems = common.in_channel(ctx, channel, changes.list_skills)
    for entry in entries:
        fields = entry.skill.name, commands.standing(entry), entry.skill.content.description
        common.show("\t".join(fields))
    for line in problems or [common.none_in(channel, "skills")] * (not entries):
        common.say(line)
    sys.exit(bool(problems))


def show(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Print a skill, and any improvement that waits for approval."""
    from tagmate.skills import commands

    _do(ctx, channel, commands.show, name)


def history(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Print a skill's changes, newest first."""
    from tagmate.skills import commands, ledger

    _do(ctx, channel, commands.history, name, ledger.MAX_VERSIONS)


def approve(
    ctx: typer.Context,
    name: Name,
    seen: Annotated[str, typer.Argument(help="The code from `show`: approve only that text.")] = "",
    channel: ChannelOption = HOME_CHANNEL,
) -> None:
    """Put a draft or an improvement to use."""
    from tagmate.skills import changes

    _do(ctx, channel, changes.approve, name, seen)


def reject(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Drop a waiting improvement, or archive a draft."""
    from tagmate.skills import changes

    _do(ctx, channel, changes.reject, name)


def archive(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Stop using a skill."""
    from tagmate.skills import changes

    _do(ctx, channel, changes.archive, name)


def restore(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Use an archived or demoted skill again."""
    from tagmate.skills import changes

    _do(ctx, channel, changes.restore, name)


def undo(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Take back a skill's last change."""
    from tagmate.skills import changes

    _do(ctx, channel, changes.undo, name)


def delete(ctx: typer.Context, name: Name, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Delete a skill's file."""
    from tagmate.skills import changes

    _do(ctx, channel, changes.delete_skill, name)


def _do(
    ctx: typer.Context, channel: str, work: "Callable[..., Awaitable[str]]", *args: object
) -> None:
    common.show(common.in_channel(ctx, channel, lambda scope: work(scope, *args)))
