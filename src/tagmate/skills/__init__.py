"""Skills: procedures that the team wrote, or that Tagmate learned from its own work.

What people can see and do is in `changes`, whose functions each take a `Scope`.
"""

import asyncio
from functools import partial

from tagmate.core.checks import Check
from tagmate.runtime.plugins import Kind, Registry
from tagmate.skills import commands, erasing, learning, shelf, upkeep
from tagmate.skills.using import Library
from tagmate.skills.writing import Learning


def register(registry: Registry) -> None:
    library = Library()
    registry.section(library.index)
    registry.toolset(library.tools)
    registry.briefing(library.brief)
    registry.after_run(learning.after_run)
    registry.eraser(erasing.erase)
    registry.sweeper(erasing.sweep)
    registry.add_policy("skills", Learning)
    registry.add_kind(Kind(learning.KIND, "never", perform=learning.learn))
    registry.add_kind(Kind(upkeep.KIND, "never", perform=upkeep.curate))
    registry.job("age_skills")(upkeep.age)
    registry.job("curate_skills")(upkeep.start_curator)
    registry.doctor(partial(asyncio.to_thread, _check_files, registry))
    commands.register(registry)


def _check_files(registry: Registry) -> list[Check]:
    root = registry.settings.channels_dir
    problems = {
        problem
        for folder in root.glob("*/skills")
        for problem in shelf.read(
            shelf.scan(root, folder.parent.name), registry.redact
        ).problems.values()
    }
    return [Check("skills", "warn", problem, "Mend or remove it.") for problem in sorted(problems)]
