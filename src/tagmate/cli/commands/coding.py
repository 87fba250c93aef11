"""`tagmate coding`: the coding agents, their sign-ins, and threads' worktrees."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common

if TYPE_CHECKING:
    from tagmate.coding.accounts import Step
    from tagmate.config.channels import ChannelConfig
    from tagmate.core.chat import Person
    from tagmate.runtime.services import Services

Agent = Annotated[str, typer.Argument(help="claude-code or codex.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(show)
    for command in (install, sign_in, sign_out, use, worktrees):
        group.command()(command)
    app.add_typer(group, name="coding")


def show(
    ctx: typer.Context,
    channel: Annotated[
        str | None, typer.Option("--channel", "-c", help="As this channel has them.")
    ] = None,
) -> None:
    """Show each coding agent's state, connection and models."""

    async def work(services: "Services", by: "Person") -> None:
        from tagmate.coding.agents import PRODUCTS

        config = (await common.operator_scope(services, channel)).config if channel else None
        for agent in PRODUCTS:
            await _print_standing(services, agent, config)

    if ctx.invoked_subcommand is None:
        _as_operator(ctx, work)
    elif channel:  # It would seem to have applied to that channel alone.
        raise typer.BadParameter(f"`{ctx.invoked_subcommand}` is for all channels.")


def install(ctx: typer.Context, agent: Agent) -> None:
    """Install a coding agent beside Tagmate."""

    async def work(services: "Services", by: "Person") -> None:
        from tagmate.coding import accounts

        await accounts.install(services, by, agent, _tell)
        await _print_standing(services, agent)

    _as_operator(ctx, work)


def sign_in(ctx: typer.Context, agent: Agent) -> None:
    """Sign a coding agent in to a subscription, reconnect it, or change its account."""

    async def work(services: "Services", by: "Person") -> None:
        from tagmate.coding import accounts

        await accounts.sign_in(services, by, agent, _tell, lambda: common.prompt("Code: "))
        await _print_standing(services, agent)

    _as_operator(ctx, work)


def sign_out(ctx: typer.Context, agent: Agent) -> None:
    """Delete the sign-in that Tagmate holds for a coding agent."""

    async def work(services: "Services", by: "Person") -> None:
        from tagmate.coding import accounts

        await accounts.sign_out(services, by, agent)
        print("Signed out.")

    _as_operator(ctx, work)


def use(
    ctx: typer.Context,
    agent: Agent,
    connection: Annotated[str, typer.Argument(help="Such as sign-in, openai or openrouter.")],
    folder: Annotated[str, typer.Option(help="With sign-in: use the one in this folder.")] = "",
) -> None:
    """Choose the connection that channels inherit for a coding agent."""

    async def work(services: "Services", by: "Person") -> None:
        from tagmate.coding import accounts

        await accounts.choose(services, by, agent, connection, folder)
        await _print_standing(services, agent)

    _as_operator(ctx, work)


def worktrees(
    ctx: typer.Context,
    tidy: Annotated[
        bool, typer.Option("--tidy", help="Save and clear away those that are not in use.")
    ] = False,
) -> None:
    """List threads' worktrees, and where their branches can be fetched from."""

    async def work(services: "Services", by: "Person") -> None:
        from tagmate.coding.confining import Confinement
        from tagmate.coding.repositories import upkeep
        from tagmate.store.channels import all_channels

        channels = await services.db.read(all_channels)
        found = list(upkeep.worktrees(services, Confinement(services.settings)))
        for channel_id, worktree in found:
            why = await upkeep.tidy(services, channel_id, worktree, now=True) if tidy else ""
            state, channel = worktree.state, channels.get(channel_id)
            why = why or state.kept_because
            how = "cleared" if not worktree.tree.exists() else f"kept: {why}" if why else "open"
            fields = [channel.folder if channel else "?", state.name, state.branch, how]
            if await worktree.mirror.commit(ref := f"refs/saved/{state.branch}"):
                fields.append(f"{worktree.mirror.path} {ref}")
            common.show("\t".join(fields))
        if not found:
            common.say("No thread has a worktree.")

    _as_operator(ctx, work)


def _as_operator(
    ctx: typer.Context, work: Callable[["Services", "Person"], Awaitable[None]]
) -> None:
    from tagmate.platforms.local.names import shell_user

    common.with_services(common.settings(ctx), lambda services: work(services, shell_user()))


async def _print_standing(
    services: "Services", name: str, config: "ChannelConfig | None" = None
) -> None:
    from tagmate.coding.accounts import existing_sign_in, product_of
    from tagmate.coding.survey import standing

    agent = product_of(name)[0]
    found = await standing(services.registry, config or services.files.load("default"), agent)
    unused = found.connection != "sign-in"
    choose = f"`tagmate coding use {agent} sign-in"
    own = existing_sign_in(services, agent) if unused else ""
    rows = {
        "Version": found.version,
        "Connection": found.connection,
        "Sign-in": found.account and found.account + f", unused until {choose}`" * unused,
        "Also found": own and f"your own sign-in, unused until {choose} --folder {own}`",
        "Models": ", ".join(found.models),
        "Fix": found.problem,
    }
    lines = (f"  {label}: {text}" for label, text in rows.items() if text)
    common.show("\n".join((f"{found.title}: {found.state}", *lines)))


def _tell(step: "Step") -> None:
    common.say("\n  ".join(filter(None, (step.text, step.url, step.code))))
