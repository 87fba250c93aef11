"""The digest's timer and its kind of run."""

from tagmate.hub.digest import distilling, schedule
from tagmate.runtime.plugins import Kind, Registry


def register(registry: Registry) -> None:
    registry.job(schedule.KIND, leading=True)(schedule.ring)
    registry.add_kind(Kind(schedule.KIND, "never", perform=distilling.perform))
