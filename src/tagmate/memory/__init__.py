"""Facts that a channel keeps. `changes` has all that a person can ask for."""

from collections.abc import Iterable

from tagmate.config.text import read_text
from tagmate.core.checks import Check
from tagmate.core.errors import ConfigError
from tagmate.memory import commands, curation, erasing, file, prompt, queue, tools
from tagmate.runtime.plugins import Kind, Registry
from tagmate.runtime.services import Services


def register(registry: Registry) -> None:
    views = prompt.Views()
    registry.add_policy("memory", prompt.Policy)
    registry.section(views.section)
    registry.briefing(views.briefing)
    registry.on_stored(queue.on_stored)
    registry.job(queue.KIND)(queue.job)
    registry.job(file.JOB)(file.job)
    registry.add_kind(Kind(queue.KIND, "never", perform=curation.perform))
    registry.eraser(erasing.erase)
    registry.sweeper(erasing.sweep)
    registry.on_start(_start)
    registry.after_import(file.sync_all)
    tools.register(registry)
    commands.register(registry)

    @registry.doctor
    async def doctor() -> Iterable[Check]:
        checks = []
        for folder in sorted(path.name for path in registry.settings.channels_dir.glob("*/")):
            try:
                path = file.locate(registry.settings, folder)
                read_text(path, f"channels/{folder}/{file.NAME}", file.MAX_BYTES)
            except ConfigError as error:
                checks.append(Check("Memory", "warn", str(error)))
        return checks


async def _start(services: Services) -> None:
    if services.leads:  # Files may have been edited or imported while it was down.
        services.tasks.start(file.sync_all(services), "memory files")
