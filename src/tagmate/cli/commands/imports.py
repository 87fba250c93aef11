"""`tagmate import …`"""

import contextlib
import importlib
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common

if TYPE_CHECKING:
    from tagmate.importers.report import Report
    from tagmate.recall.search import Progress
    from tagmate.runtime.services import Services

    Work = Callable[[Services, Path, Report, Progress], Awaitable[None]]

Source = Annotated[Path, typer.Argument(metavar="PATH", show_default=False)]
NoVectors = Annotated[
    bool, typer.Option("--no-vectors", help="Index words only; the server adds the vectors later.")
]

_EXPORTS = {
    "slack": "A Slack export: its zip or its folder.",
    "telegram": "Telegram Desktop's JSON export: result.json or its folder.",
    "discord": "DiscordChatExporter's JSON: a file, a folder or a zip.",
}
_LINE_SECONDS = 5


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Bring in chat history, or another tool's set-up.", no_args_is_help=True
    )
    for name, summary in _EXPORTS.items():
        group.command(name, help=summary)(_export_command(name))
    app.add_typer(group, name="import")


def _export_command(name: str) -> Callable[..., None]:
    async def work(
        services: "Services", path: Path, report: "Report", progress: "Progress"
    ) -> None:
        from tagmate.importers.archive import Archive
        from tagmate.importers.storing import store_all

        reader = importlib.import_module(f"tagmate.importers.{name}")
        with contextlib.closing(Archive(path, report)) as archive:
            found = reader.read(archive, services.settings.env)
            await store_all(
                services, found, report, lambda: progress("Reading", archive.done, archive.total)
            )

    def command(ctx: typer.Context, path: Source, no_vectors: NoVectors = False) -> None:
        _run(ctx, work, path, vectors=not no_vectors)

    return command


def _run(ctx: typer.Context, work: "Work", path: Path, *, vectors: bool) -> None:
    from tagmate.core.secrets import Redactor
    from tagmate.importers.report import Report
    from tagmate.recall import Search

    settings, report, path = common.settings(ctx), Report(), path.expanduser()

    async def run() -> None:
        async with common.opened(settings) as app:
            with _progress() as progress:
                await work(app.services, path, report, progress)
                if report.channels:
                    async with Search(app.services.db, settings) as search:
                        await search.finish(progress, vectors=vectors)

    redact = Redactor(settings.env)
    try:
        common.run(run())
    finally:
        for line in [*report.notes, *filter(lambda _: report.channels, [report.summary()])]:
            print(common.printable(redact(line)), flush=True)
        for problem in report.problems:
            common.say(redact(problem))
    if report.problems:
        common.say("Everything else went in. Once that is repaired, run the import again.")
        raise typer.Exit(1)


@contextlib.contextmanager
def _progress() -> Iterator["Progress"]:
    """A bar for each stage in a terminal; elsewhere, a line now and then."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def line(stage: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > _LINE_SECONDS:
                last = time.monotonic()
                common.say(f"{stage}: {done / total:.0%}" if total else stage)

        yield line
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    stages: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=2) as bars:

        def bar(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total or None)

        yield bar
