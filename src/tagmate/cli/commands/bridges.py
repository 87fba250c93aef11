"""`tagmate agents bridge …` and `digest`: where the hub meets people and the teammate."""

import os
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tagmate.cli import common
from tagmate.cli.commands import agents
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.hub.projects import Project
    from tagmate.runtime.services import Services
    from tagmate.store.database import Tx

T = TypeVar("T")

HubChannel = Annotated[str, typer.Argument(help="PROJECT:NAME, or global:NAME.")]
_EVERY = {"hour": 1, "day": 24, "week": 168}


def register(app: typer.Typer) -> None:
    group = next(g.typer_instance for g in app.registered_groups if g.name == "agents")
    assert group
    for command in (bridge, unbridge, bridges, digest, digests):
        group.command()(command)


def bridge(
    ctx: typer.Context,
    channel: HubChannel,
    chat: Annotated[str, typer.Argument(help="A chat channel's folder name, id or '#name'.")],
    everything: Annotated[
        bool, typer.Option("--everything", help="Pass on all that members say, not only replies.")
    ] = False,
) -> None:
    """Show a hub channel in a chat channel, and bring people's replies back."""

    async def work(services: "Services") -> None:
        from tagmate.hub.bridge.changes import connect
        from tagmate.hub.rooms import operators_channel
        from tagmate.platforms.local.names import shell_user
        from tagmate.store.channels import find_channel

        room = await services.db.read(operators_channel, channel)
        chat_id, found = await services.db.read(find_channel, chat)
        how = services, shell_user(), room, chat_id
        common.show(await services.db.write(connect, *how, everything=everything))
        if found.shared:
            common.say("Guests or another organisation can read there.")
        common.say("Messages cross while `tagmate serve` is running.")

    _with_services(ctx, work)


def unbridge(ctx: typer.Context, channel: HubChannel) -> None:
    """Remove a hub channel's bridge. What has crossed stays."""

    async def work(services: "Services") -> None:
        from tagmate.hub.bridge.changes import disconnect
        from tagmate.hub.rooms import operators_channel
        from tagmate.platforms.local.names import shell_user

        room = await services.db.read(operators_channel, channel)
        common.show(await services.db.write(disconnect, shell_user(), room))

    _with_services(ctx, work)


def bridges(ctx: typer.Context) -> None:
    """List the bridges, and what holds any of them up."""

    async def work(services: "Services") -> None:
        from tagmate.hub.bridge.changes import survey

        for span in (found := await services.db.read(survey, services)):
            chat = f"#{span.chat.name or span.chat.id} ({span.chat.folder})"
            inward = "everything" if span.bridge.everything else "replies"
            common.show(f"{span.room.channel.name}\t{chat}\t{inward}\t{span.state}")
        if not found:
            common.say("No channel is bridged.")

    _with_services(ctx, work)


def digest(
    ctx: typer.Context,
    project: Annotated[
        str, typer.Argument(help="A project's folder, name or id, or global.")
    ] = ".",
    every: Annotated[
        str,
        typer.Option(metavar="PERIOD", help="Schedule it: hour, day, week, or such as 6h or 3d."),
    ] = "",
    off: Annotated[bool, typer.Option("--off", help="End its schedule.")] = False,
) -> None:
    """Distil a project's new notes into shared learnings, now or on a schedule."""
    if every and off:
        raise TagmateError("Give --every or --off, not both.")
    hours = _hours(every) if every else 0

    async def work(services: "Services") -> None:
        from tagmate.hub.digest import schedule
        from tagmate.platforms.local.names import shell_user

        home = await services.db.read(_home, project)
        name = home.name if home else "global"
        if every or off:
            await services.db.write(schedule.set_schedule, shell_user(), home, hours)
            on = f"`tagmate serve` digests the notes of {name} now, and then every {hours:g} h."
            print(on if every else f"The digest of {name} is off.")
        else:
            common.show(await schedule.run_now(services, shell_user(), home))

    _with_services(ctx, work)


def digests(ctx: typer.Context) -> None:
    """List the scheduled digests."""
    from datetime import UTC, datetime

    from tagmate.hub.digest.schedule import all_digests

    lines = (
        f"{room.label}\tevery {hours:g} h\t"
        f"next {datetime.fromtimestamp(at or 0, UTC):%Y-%m-%d %H:%M} UTC"
        for room, hours, at in agents.in_hub(ctx, lambda tx, _: all_digests(tx))
    )
    common.show("\n".join(lines), "No digest is scheduled.")


def _hours(written: str) -> float:
    text = written.strip().lower().replace("daily", "day").removesuffix("ly")
    if found := re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?)? ?(h|hour|d|day|w|week)s?", text):
        size = next(hours for unit, hours in _EVERY.items() if unit.startswith(found[2]))
        if hours := float(found[1] or 1) * size:
            return hours
    raise TagmateError(f"--every {written[:40]!r}: give hour, day, week, or such as 6h or 3d.")


def _home(tx: "Tx", written: str) -> "Project | None":
    return None if written.strip().lower() == "global" else agents.named_project(tx, None, written)


def _with_services(ctx: typer.Context, work: Callable[["Services"], Awaitable[T]]) -> T:
    """The hub's store, which a project's shell can't move, with the shell's model keys."""
    from tagmate.config.settings import load_settings

    hub = agents.hub_settings_for(ctx)
    where = {"DATA_DIR": str(hub.data_dir), "DATABASE_URL": hub.database_url or ""}
    where["TEMPORAL_ADDRESS"] = hub.temporal_address or ""
    return common.with_services(load_settings(ctx.find_root().obj, {**os.environ, **where}), work)
