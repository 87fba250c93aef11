"""Erasure, retention, backup and restore. `changes` and `backups` have what people can ask for.

A deletion's own transaction is in `runtime.erasing`. This package adds erasing by person, channel
and date, and the sweep that follows every erasure.
"""

from tagmate.erasure import commands, hooks
from tagmate.erasure.keeper import Keeper
from tagmate.erasure.retention import Retention
from tagmate.runtime.plugins import Registry
from tagmate.store.tombstones import PASSING


def register(registry: Registry) -> None:
    keeper = Keeper()
    registry.add_policy("retention", Retention)
    registry.eraser(hooks.erase)
    registry.eraser(keeper.notice)
    registry.job(PASSING)(hooks.erase_in_passing)
    registry.job(hooks.STOPPED)(hooks.stopped_elsewhere)
    registry.on_start(keeper.start)
    commands.register(registry)
