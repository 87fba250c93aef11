"""`tagmate memory`: a channel's facts."""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.cli.common import HOME_CHANNEL, ChannelOption

if TYPE_CHECKING:
    from tagmate.memory.rows import Fact
    from tagmate.runtime.context import Scope

Words = Annotated[list[str], typer.Argument(metavar="FACT...")]
Number = Annotated[int | None, typer.Argument(help="Only this fact.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List and change what a channel remembers.", no_args_is_help=True)
    group.command("list")(list_facts)
    for command in (add, correct, forget, undo, history, review, approve, reject):
        group.command()(command)
    app.add_typer(group, name="memory")


def list_facts(
    ctx: typer.Context,
    channel: ChannelOption = HOME_CHANNEL,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the facts, with their numbers."""
    import json

    from tagmate.memory import changes, telling

    found = common.in_channel(ctx, channel, changes.listing)
    if as_json:
        fields = ("id", "topic", "text", "author_name", "via", "at", "workspace_wide")
        print(json.dumps([{name: getattr(f, name) for name in fields} for f in found.facts]))
    else:
        _show(
            "\n".join(telling.line(fact, None) for fact in found.facts),
            common.none_in(channel, "facts yet"),
        )
    if found.waiting:
        common.say(f"{len(found.waiting)} waiting for `tagmate memory review`.")
    if found.problem:
        common.say(found.problem)
        raise typer.Exit(1)


def add(
    ctx: typer.Context,
    words: Words,
    channel: ChannelOption = HOME_CHANNEL,
    workspace: Annotated[
        bool, typer.Option("--workspace", help="For every channel of this one's workspace.")
    ] = False,
) -> None:
    """Remember a fact."""
    from tagmate.memory import changes, telling

    text = " ".join(words)
    added = common.in_channel(
        ctx, channel, lambda s: changes.remember(s, text, workspace=workspace)
    )
    _show(telling.remembered(*added))


def correct(
    ctx: typer.Context, number: int, words: Words, channel: ChannelOption = HOME_CHANNEL
) -> None:
    """Give a fact a new text."""
    from tagmate.memory import changes

    async def work(scope: "Scope") -> "list[Fact]":
        return [await changes.correct(scope, number, " ".join(words))]

    _change(ctx, channel, "Corrected", work)


def forget(ctx: typer.Context, numbers: list[int], channel: ChannelOption = HOME_CHANNEL) -> None:
    """Forget facts. This can be undone."""
    from tagmate.memory import changes

    _change(ctx, channel, "Forgot", lambda scope: changes.forget(scope, numbers))


def undo(ctx: typer.Context, number: Number = None, channel: ChannelOption = HOME_CHANNEL) -> None:
    """Take back the last change."""
    from tagmate.memory import changes

    _change(ctx, channel, "Undone", lambda scope: changes.undo(scope, number))


def history(
    ctx: typer.Context,
    number: Number = None,
    channel: ChannelOption = HOME_CHANNEL,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to print.")] = 50,
) -> None:
    """Show who changed what, the newest first."""
    from tagmate.memory import changes, telling

    found = common.in_channel(ctx, channel, lambda scope: changes.history(scope, number, limit))
    lines = (
        telling.version(fact) + "".join(f" [message {source.key}]" for source in sources)
        for fact, sources in found
    )
    _show("\n".join(lines), common.none_in(channel, "changes yet"))


def review(ctx: typer.Context, channel: ChannelOption = HOME_CHANNEL) -> None:
    """List the changes that wait for approval."""
    from tagmate.memory import changes, telling

    waiting = common.in_channel(ctx, channel, changes.listing).waiting
    _show(
        "\n".join(telling.proposal(*pair) for pair in waiting),
        common.none_in(channel, "change waits for review"),
    )


def approve(ctx: typer.Context, numbers: list[int], channel: ChannelOption = HOME_CHANNEL) -> None:
    """Put waiting changes into effect."""
    from tagmate.memory import changes

    _change(ctx, channel, "Approved", lambda scope: changes.review(scope, numbers, approve=True))


def reject(ctx: typer.Context, numbers: list[int], channel: ChannelOption = HOME_CHANNEL) -> None:
    """Turn waiting changes down."""
    from tagmate.memory import changes

    _change(ctx, channel, "Rejected", lambda scope: changes.review(scope, numbers, approve=False))


def _change(
    ctx: typer.Context, channel: str, heading: str, work: "Callable[[Scope], Awaitable[list[Fact]]]"
) -> None:
    from tagmate.memory import telling

    _show(telling.outcome(heading, common.in_channel(ctx, channel, work)))


def _show(text: str, otherwise: str = "") -> None:
    # A fact's number is code only in chat.
    common.show(re.sub(r"(?m)^(- |[\w ]+: )?`(\d+)`", r"\1\2", text), otherwise)
