"""Long tasks: a run that sleeps until a time or a reply, and keeps a checklist meanwhile."""

from tagmate.proactive import standing
from tagmate.proactive.waiting import sleeping, tools
from tagmate.runtime.plugins import Kind, Registry


def register(registry: Registry) -> None:
    registry.add_kind(Kind(sleeping.KIND, "always", admit=standing.recheck))
    registry.job(sleeping.JOB)(sleeping.ring)
    registry.awaiting(sleeping.awaiting)
    registry.after_run(sleeping.after_run)
    tools.register(registry)
