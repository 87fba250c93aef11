"""How the server is doing now, and on request all that `tagmate doctor` checks."""

import shutil
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Annotated

from fastapi import Depends, Request, Response
from sqlalchemy import func, select

from tagmate.core.checks import Check
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED
from tagmate.store.schema import outbox, runs
from tagmate.web.checks import examine
from tagmate.web.console.desk import Desk, Done
from tagmate.web.console.gates import Operator
from tagmate.web.console.views import Entry, page

router = Desk("Health")
MENU = [Entry("Health", "/health", "health", 60, "operator")]


@dataclass(slots=True)
class Examination:
    began_at: float = 0  # 0 if there has been none since the start.
    running: bool = False
    checks: list[Check] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Work:
    queued: int
    running: int
    waiting: int
    failed_last_day: int
    unsent: int


@dataclass(frozen=True, slots=True)
class Health:
    version: str
    connected: dict[str, bool]  # By chat platform, of those that this process listens to.
    platform_problems: dict[str, str]  # Those that need a setting mended, and why.
    plugin_failures: dict[str, str]
    free_bytes: int
    work: Work
    doctor: Examination


@router.reading("/health")
async def show_health(request: Request, viewer: Operator) -> Health:
    services, app = viewer.services, request.state.app
    return Health(
        version("tagmate"),
        dict.fromkeys(app.unheard, False) | {box.name: box.is_connected for box in app.inboxes},
        app.unheard,
        services.registry.failures,
        shutil.disk_usage(services.settings.data_dir).free,
        await services.db.read(_work),
        _latest(services),
    )


@router.page("/health")
async def health_page(request: Request, found: Annotated[Health, Depends(show_health)]) -> Response:
    return await page(request, "health.html", found=found)


@router.action("/health/check")
async def run_doctor(viewer: Operator) -> Done:
    """Start the checks, which include one small model request. Read them from `/health`."""
    services, latest = viewer.services, _latest(viewer.services)

    async def check() -> None:
        try:
            async for found in examine(services.settings, services.registry):
                latest.checks.append(found)
        except Exception as error:  # The list must not pass for complete.
            latest.checks.append(Check("Checks", "fail", f"They broke: {type(error).__name__}."))
            raise
        finally:
            latest.running = False

    if not latest.running:
        latest.began_at, latest.running, latest.checks = time.time(), True, []
        services.tasks.start(check(), "doctor")
    return Done("Checking.")


def _latest(services: Services) -> Examination:
    latest: Examination = services.registry.parts.setdefault(Examination, Examination())
    return latest


def _work(tx: Tx) -> Work:
    by_state = select(runs.c.state, func.count()).where(UNFINISHED).group_by(runs.c.state)
    states = {row[0]: row[1] for row in tx.all(by_state)}
    failed = runs.c.state == "failed", runs.c.ended_at > time.time() - 86400
    unsent = outbox.c.body.is_not(None)
    return Work(
        **{state: states.get(state, 0) for state in ("queued", "running", "waiting")},
        failed_last_day=tx.one(select(func.count()).where(*failed))[0],
        unsent=tx.one(select(func.count()).where(unsent))[0],
    )
