"""The digest's timer and its kind of run."""

from tagmate.hub.digest import KIND
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Kind, Registry
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.timers import Timer


def register(registry: Registry) -> None:
    registry.job(KIND, leading=True)(_ring)
    registry.add_kind(Kind(KIND, "never", perform=_perform))


def _ring(tx: Tx, services: Services, timer: Timer) -> None:
    from tagmate.hub.digest.schedule import ring

    ring(tx, services, timer)


async def _perform(ctx: Context) -> str:
    from tagmate.hub.digest.distilling import perform

    return await perform(ctx)
