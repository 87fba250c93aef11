"""An import, from the first file to a search that is ready."""

import contextlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tagmate.core.report import Report
from tagmate.importers import discord, slack, telegram
from tagmate.importers.archive import Archive
from tagmate.importers.moving import open_claude_tag, open_tag, tag
from tagmate.importers.storing import store_all
from tagmate.runtime.recovery import has_company
from tagmate.runtime.services import Services

GAP = 0.12  # A process that waits for the database tries again every tenth of a second.

_EXPORTS = {"slack": slack.read, "telegram": telegram.read, "discord": discord.read}
_TOOLS = {"open-claude-tag": open_claude_tag.move, "open-tag": open_tag.move, "tag": tag.move}


async def import_from(
    services: Services,
    source: str,
    path: Path,
    report: Report,
    progress: Callable[[str, int, int], object],
    *,
    vectors: bool = True,
) -> None:
    """It blocks while it reads files, so it belongs in a process other than the server's."""
    reading, rested = partial(progress, "Reading"), time.monotonic()

    def indexing(stage: str, done: int, total: int) -> None:
        """Called between writes. With no gap there, a server's replies would wait for the end."""
        nonlocal rested
        progress(stage, done, total)
        if time.monotonic() - rested > GAP and has_company(services):
            time.sleep(GAP)
            rested = time.monotonic()

    if move := _TOOLS.get(source) or services.registry.movers.get(source):
        await move(services, path, report, reading)
    else:
        with contextlib.closing(Archive(path, report)) as archive:
            found = _EXPORTS[source](archive, services.settings.env)
            await store_all(services, found, report, lambda: reading(archive.done, archive.total))
    if report.channels:
        for hook in services.registry.after_import:
            report.problems += await services.registry.attempt(hook, services) or ()
        for cause in await services.search.finish(indexing, vectors=vectors):
            report.note(f"{cause} Search goes by words until the server can add vectors.")
