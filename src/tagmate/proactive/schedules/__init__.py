"""Schedules: work that starts by itself, once or again and again.

What people can see and do is in `changes`, whose functions each take a `Scope`.
"""

from tagmate.proactive.schedules import changes, commands, firing, rows, tools
from tagmate.runtime.plugins import Kind, Registry


def register(registry: Registry) -> None:
    registry.add_kind(Kind(firing.KIND, "optional", discreet=True, admit=firing.admit))
    registry.job(rows.SLOT)(firing.ring)
    registry.job(rows.NOW)(firing.ring_now)
    registry.job(rows.UNTOLD)(firing.ring_untold)
    registry.on_imported_task(changes.adopt)
    registry.after_run(firing.after_run)
    registry.eraser(firing.erase)
    registry.sweeper(firing.sweep)
    registry.on_join(firing.on_join)
    tools.register(registry)
    commands.register(registry)
