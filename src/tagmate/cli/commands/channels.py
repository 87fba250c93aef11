"""`tagmate channels`: the channels that Tagmate knows, and pairing."""

from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common, reports
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.governance.pairing import Pairing
    from tagmate.runtime.services import Services


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List channels, and let servers, groups and direct chats in.")
    group.callback(invoke_without_command=True)(_bare)
    group.command("list")(list_channels)
    group.command()(allow)
    group.command()(revoke)
    app.add_typer(group, name="channels")


def _bare(ctx: typer.Context) -> None:
    if ctx.invoked_subcommand is None:
        list_channels(ctx)


def list_channels(ctx: typer.Context) -> None:
    """List the known channels, the paired chats, and those that wait."""
    from tagmate.governance.pairing import listing
    from tagmate.store.channels import all_channels

    with reports.snapshot(ctx, create=True) as tx:
        known, pairings = all_channels(tx).values(), listing(tx)
    rows = [("channel" if c.joined else "closed", c.folder, c.name) for c in known]
    rows += [("paired" if p.paired else "waiting", p.id, p.name) for p in pairings]
    reports.tabbed(rows, "No channel is known yet. Mention the bot in one.")


def allow(
    ctx: typer.Context,
    code: Annotated[str, typer.Argument(help="As the bot showed it, or an id like discord:123.")],
) -> None:
    """Pair a server, group or direct chat, so that everyone in it can use the teammate."""
    from tagmate.governance import pairing
    from tagmate.platforms.local.names import shell_user

    async def work(services: "Services") -> str:
        platform, colon, _ = code.strip().lower().partition(":")
        if colon and platform not in services.registry.adapters:
            known = ", ".join(services.registry.adapters)
            raise TagmateError(f"No platform is called {platform[:40]!r}. Installed: {known}.")
        paired = await services.db.write(pairing.allow, shell_user(), code)
        return f"Paired {_named(paired)}. Everyone there can now use the teammate."

    common.show(common.with_services(common.settings(ctx), work))


def revoke(
    ctx: typer.Context,
    chat: Annotated[str, typer.Argument(help="Its id or name, from `tagmate channels`.")],
) -> None:
    """Unpair a chat. What is stored of it stays."""
    from tagmate.governance import pairing
    from tagmate.platforms.local.names import shell_user

    async def work(services: "Services") -> str:
        gone = await services.db.write(pairing.revoke, shell_user(), chat)
        return f"Unpaired {_named(gone)}. Nothing more is heard or run there."

    common.show(common.with_services(common.settings(ctx), work))


def _named(pairing: "Pairing") -> str:
    return f"{pairing.name} ({pairing.id})" if pairing.name else pairing.id
