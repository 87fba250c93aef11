"""`tagmate mcp`: the operator's side of connectors."""

import contextlib
import sys
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import ConfigError, TagmateError

if TYPE_CHECKING:
    from tagmate.runtime.services import Services
    from tagmate.tools.connectors.oauth import Login
    from tagmate.tools.connectors.servers import Offer

Name = Annotated[str, typer.Argument(metavar="SERVER", help="Its name in tools.toml.")]
Where = Annotated[
    str | None,
    typer.Option("--channel", "-c", help="As this channel has them: its folder or '#name'."),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List MCP servers, and sign in to them.", no_args_is_help=True)
    group.command("list")(list_servers)
    group.command()(login)
    group.command()(logout)
    app.add_typer(group, name="mcp")


def list_servers(ctx: typer.Context, channel: Where = None) -> None:
    """Connect to each server, and say how it is."""

    async def work(services: "Services") -> None:
        from tagmate.tools.connectors.survey import check_all

        offers = await _offers(services, channel)
        checks = await check_all(services.registry, offers)
        for offer, check in zip(offers, checks, strict=True):
            state = check.detail if offer.on else f"off here; {check.detail}"
            common.show(f"{offer.server.name}\tchannels/{offer.home}\t{state}")
        if not offers:
            common.say("No servers. Add [[mcp_server]] to a channel's tools.toml.")

    common.with_services(common.settings(ctx), work)


def login(
    ctx: typer.Context,
    server: Name,
    channel: Where = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For the browser's return. Default: a free one.")
    ] = 0,
) -> None:
    """Sign in to a server that uses OAuth."""

    async def work() -> None:
        async with _login(ctx, server, channel) as (found, offer):
            await found.sign_in(port, _guide)
        print(f"Signed in. Every channel that gets {server} from channels/{offer.home} uses this.")

    common.run(work())


def logout(ctx: typer.Context, server: Name, channel: Where = None) -> None:
    """Revoke and delete a server's tokens."""

    async def work() -> None:
        async with _login(ctx, server, channel) as (found, _):
            print("Signed out." if await found.sign_out() else "Nobody was signed in.")

    common.run(work())


async def _offers(services: "Services", channel: str | None) -> "list[Offer]":
    from tagmate.tools.connectors.servers import offers
    from tagmate.tools.connectors.survey import definitions

    folders = [path.name for path in services.settings.channels_dir.glob("*/")]
    if channel is None:
        for folder in folders:
            try:
                services.files.layer(folder)
            except ConfigError as error:
                common.say(str(error))
        return list(definitions(services.registry))
    if channel == "default":
        services.files.layer(channel)
        return [offer for offer in definitions(services.registry) if offer.home == channel]
    if channel not in folders:
        channel = (await common.operator_scope(services, channel)).channel.folder
    return list(offers(services.files.load(channel), channel).values())


@contextlib.asynccontextmanager
async def _login(
    ctx: typer.Context, name: str, channel: str | None
) -> "AsyncIterator[tuple[Login, Offer]]":
    from tagmate.tools.connectors.oauth import Login
    from tagmate.tools.connectors.servers import slug

    async with common.opened(common.settings(ctx)) as app:
        registry = app.services.registry
        found = [o for o in await _offers(app.services, channel) if o.server.name == slug(name)]
        if not found:
            raise TagmateError(f"No server is called {name}. `tagmate mcp list` shows them.")
        if len(found) > 1:
            homes = ", ".join(offer.home for offer in found)
            raise TagmateError(f"{name} is defined in {homes}. Choose one with --channel.")
        try:
            server = found[0].server.resolved(registry.settings.env, registry.redact)
        except ConfigError as error:
            raise ConfigError(f"{name} can't be used: {error}.") from None
        yield Login(server, found[0].home, registry), found[0]


async def _guide(url: str, accept: Callable[[str], bool]) -> None:
    import os
    import threading
    import webbrowser

    common.say("Open this address in a browser, and sign in:")
    common.show(url)
    common.say(
        "If that browser is on another machine, it will end on a page that doesn't load. "
        "Paste that page's address here."
    )

    def take(line: str) -> None:
        if line.strip() and not accept(line):
            common.say("That is not the address that this sign-in ends on. Paste all of it.")

    common.typed_lines(take)
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    if desktop and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
