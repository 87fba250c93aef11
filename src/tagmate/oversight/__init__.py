"""What the operator's reports need done in the background, and `doctor`'s word on budgets."""

from functools import partial

from tagmate.oversight import checks, edits, summaries
from tagmate.runtime.plugins import Kind, Registry


def register(registry: Registry) -> None:
    registry.add_kind(Kind(summaries.KIND, "never", perform=summaries.write))
    registry.job(summaries.KIND)(summaries.start)
    registry.eraser(summaries.erase)
    registry.sweeper(summaries.sweep)
    watch = edits.Watch()
    registry.on_start(watch.start)
    registry.on_stop(watch.stop)
    registry.doctor(partial(checks.budgets, registry))
