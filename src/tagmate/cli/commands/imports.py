"""`tagmate import …`"""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tagmate.cli import common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.recall.search import Progress
    from tagmate.runtime.services import Services

Source = Annotated[Path, typer.Argument(metavar="PATH", show_default=False)]
NoVectors = Annotated[
    bool, typer.Option("--no-vectors", help="Index words only; the server adds the vectors later.")
]

_SOURCES = {
    "slack": "a Slack export: its zip or its folder.",
    "telegram": "Telegram Desktop's JSON export: result.json or its folder.",
    "discord": "DiscordChatExporter's JSON: a file, a folder or a zip.",
    "open-claude-tag": "open-claude-tag's folder: settings, channel files and history.",
    "open-tag": "open-tag's folder: settings, channel rules, memory and schedules.",
    "tag": "Tag's settings: its folder, settings.json or .env.",
    "claude-slack": "claude-slack's folder, ~/.claude/claude-slack: messages, notes and settings.",
}
_LINE_SECONDS = 5


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Bring in chat history, or another tool's set-up.", no_args_is_help=True
    )
    for name, summary in _SOURCES.items():
        group.command(name, help=f"Import {summary}")(_command(name))
    app.add_typer(group, name="import")


def _command(source: str) -> Callable[..., None]:
    def command(ctx: typer.Context, path: Source, no_vectors: NoVectors = False) -> None:
        _run(ctx, source, common.expanded(path), vectors=not no_vectors)

    return command


def _run(ctx: typer.Context, source: str, path: Path, *, vectors: bool) -> None:
    if not path.exists():
        raise TagmateError(f"{path} does not exist.")
    from tagmate.core.report import Report
    from tagmate.core.secrets import Redactor
    from tagmate.importers.importing import import_from

    settings, report = common.settings(ctx), Report()

    async def work(services: "Services") -> None:
        with _progress() as progress:
            await import_from(services, source, path, report, progress, vectors=vectors)

    redact = Redactor(settings.env)
    try:
        common.with_services(settings, work)
    finally:
        for line in [*report.notes, *filter(lambda _: report.channels, [report.summary()])]:
            common.show(redact(line))
        for problem in report.problems:
            common.say(redact(problem))
    if report.problems:
        if report.channels or report.notes:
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
