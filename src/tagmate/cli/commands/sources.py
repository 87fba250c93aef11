"""`tagmate sources`: what each channel can search, and indexing it now."""

import functools
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common, reports
from tagmate.core.errors import ConfigError

if TYPE_CHECKING:
    from tagmate.core.chat import Channel
    from tagmate.runtime.services import Services
    from tagmate.tools.sources.indexing import Report

Where = Annotated[
    str | None, typer.Option("--channel", "-c", help="A channel's folder or #name. Default: all.")
]


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(list_sources)
    group.command()(sync)
    app.add_typer(group, name="sources")


def list_sources(ctx: typer.Context, channel: Where = None) -> None:
    """List the folders, repositories and MFS scopes that channels can search."""

    async def work(services: "Services") -> None:
        from tagmate.tools.sources.definitions import given
        from tagmate.tools.sources.indexing import counts

        rows = []
        channels, _ = await _channels(services, channel)
        for channel_id, found in channels.items():
            sources = given(services.files.of(found), found)
            indexed = await services.db.read(counts, channel_id) if sources else {}
            for name, source in sources.items():
                state = f"{indexed[name]:,} files" if name in indexed else "not indexed yet"
                state = "indexed by MFS" if source.mfs else state
                rows.append((found.folder, name, source.kind, state))
        reports.tabbed(rows, "No channel has a source. Add [[source]] to a channel's tools.toml.")

    if ctx.invoked_subcommand is None:
        common.with_services(common.settings(ctx), work)


def sync(ctx: typer.Context, channel: Where = None) -> None:
    """Fetch and index sources now."""
    channel = channel or (ctx.parent.params["channel"] if ctx.parent else None)

    async def work(services: "Services") -> bool:
        from tagmate.tools.sources.library import Library

        library = Library(services)
        channels, fine = await _channels(services, channel)
        for channel_id, found in channels.items():
            for name, report in (await library.sync(channel_id, found)).items():
                common.show(f"{found.folder}\t{name}\t{_told(report)}")
                for problem in report.problems:
                    common.say(f"{name}: {problem}")
                    fine = False
        await library.tidy()
        announce = functools.cache(lambda stage: common.say(f"{stage}…"))
        await services.search.finish(lambda stage, *_: announce(stage))
        return fine

    if not common.with_services(common.settings(ctx), work):
        raise typer.Exit(1)


async def _channels(services: "Services", name: str | None) -> "tuple[dict[int, Channel], bool]":
    """Those whose files can be read, and whether that is all of them."""
    from tagmate.store.channels import all_channels
    from tagmate.tools.sources.survey import definitions

    if name:
        scope = await common.operator_scope(services, name)
        return {scope.channel_id: scope.channel}, True
    services.files.layer("default")
    homes = {home for home, _ in definitions(services.registry)} - {"default"}
    for home in homes:
        if home.startswith("local-"):  # A local channel exists as soon as it is named.
            await common.operator_scope(services, home)
    known = await services.db.read(all_channels)
    folders = {path.name for path in services.settings.channels_dir.glob("*/")}
    for home in sorted(homes - {channel.folder for channel in known.values()}):
        common.say(f"channels/{home} has sources, which are indexed once that channel is seen.")
    broken = set()
    for folder in sorted(folders):
        try:
            services.files.layer(folder)
        except ConfigError as error:
            common.say(str(error))
            broken.add(folder)
    return {i: channel for i, channel in known.items() if channel.folder not in broken}, not broken


def _told(report: "Report") -> str:
    text = f"{report.files:,} files, {report.changed:,} read, {report.removed:,} removed"
    return text + f", {report.too_large:,} too large" * bool(report.too_large)
