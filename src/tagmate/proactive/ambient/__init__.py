"""Ambient mode and the heartbeat: speaking up unasked. `changes` has what people can ask for."""

from tagmate.proactive.ambient import commands, deciding, limits, looking, watching
from tagmate.proactive.ambient.policy import Policy
from tagmate.proactive.ambient.tables import AMBIENT, HEARTBEAT, TASK
from tagmate.runtime.plugins import Kind, Registry


def register(registry: Registry) -> None:
    registry.add_policy("ambient", Policy)
    registry.on_stored(watching.on_stored)
    registry.on_reaction(watching.on_reaction)
    registry.eraser(watching.erase)
    registry.after_run(looking.after_run)
    for name in (AMBIENT, HEARTBEAT):
        registry.job(name)(looking.job)
        registry.add_kind(Kind(name, "never", perform=deciding.perform, allowance=limits.allowance))
    registry.add_kind(
        Kind(TASK, "optional", discreet=True, allowance=limits.allowance, admit=deciding.admit_task)
    )
    commands.register(registry)
