"""Runs: the list, and one run with its steps and its context."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response
from sqlalchemy import select

from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.governance import run_log
from tagmate.governance.error_report import error_report
from tagmate.governance.filters import Filter
from tagmate.governance.run_log import LoggedRun, Step
from tagmate.oversight.context import Seen, context_of
from tagmate.runtime import controls
from tagmate.runtime.context import Scope
from tagmate.store.database import Tx
from tagmate.store.messages import answer_of
from tagmate.store.runs import Run, children_of, find_runs
from tagmate.store.schema import messages, runs
from tagmate.web.console.desk import LARGEST, Desk, Done, Number
from tagmate.web.console.gates import Admin
from tagmate.web.console.reach import Reach, Reaching
from tagmate.web.console.viewer import NotYours
from tagmate.web.console.views import Entry, page

router = Desk("Activity")
MENU = [Entry("Activity", "/activity", "activity", 20)]

Show = Literal["requests", "unfinished", "failed", "all"]


@dataclass(frozen=True, slots=True)
class Runs:
    runs: list[LoggedRun]
    withheld: list[str]  # Private channels. Their runs come without their words.
    next: int | None  # The next page's `before`.


@dataclass(frozen=True, slots=True)
class RunDetail:
    run: LoggedRun
    request: str
    answer: str
    steps: list[Step]
    tasks: list[int]
    can_retry: bool
    report: str  # Without who, where or what was said.


@dataclass(frozen=True, slots=True)
class Found:
    scope: Scope
    run: Run


@router.reading("/runs")
async def list_runs(
    reach: Reaching,
    show: Annotated[Show, Query(description="`requests` leaves out upkeep.")] = "requests",
    before: Annotated[int | None, Query(ge=1, le=LARGEST)] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 40,
) -> Runs:
    """The newest first."""
    services = reach.viewer.services
    await reach.open_chosen()
    upkeep = [k.name for k in services.registry.kinds.values() if k.perform and not k.urgent]
    found = await services.db.read(
        run_log.list_runs,
        reach.within,
        failed=show == "failed",
        unfinished=show == "unfinished",
        without=[*upkeep, "doctor"] if show == "requests" else (),
        limit=limit + 1,
        before=before,
    )
    shown, closed = found[:limit], await reach.closed(run.channel for run in found)
    lacking = run_log.lacking_summaries(run for run in shown if run.channel not in closed)
    if lacking and services.settings.tagmate_run_summaries:
        with contextlib.suppress(TagmateError):  # A full disk is a time when this list is needed.
            if await services.db.read(run_log.unwanted, lacking):
                await services.db.write(run_log.want_summaries, lacking)
    shown = [_wordless(run) if run.channel in closed else run for run in shown]
    return Runs(shown, sorted(closed), shown[-1].id if found[limit:] else None)


@router.page("/activity")
async def activity(
    request: Request, reach: Reaching, found: Annotated[Runs, Depends(list_runs)]
) -> Response:
    threads: dict[tuple[str, str], list[LoggedRun]] = {}
    for run in found.runs:
        threads.setdefault((run.channel, run.thread), []).append(run)
    readable = [key for key in threads if key[1] and key[0] not in found.withheld]
    openings = await reach.viewer.services.db.read(_openings, reach, readable)
    shown = {"reach": reach, "found": found, "threads": threads, "openings": openings}
    return await page(request, "activity.html", **shown)


async def _find(viewer: Admin, number: Number) -> Found:
    found = await viewer.services.db.read(find_runs, runs.c.id == number)
    if found and (scope := (await viewer.scopes(Role.ADMIN)).get(found[0].channel_id)):
        return Found(scope, found[0])
    raise NotYours("There is no such run in your channels.")


Finding = Annotated[Found, Depends(_find)]


@router.reading("/runs/{number}")
async def show_run(viewer: Admin, found: Finding) -> RunDetail:
    await viewer.open(found.scope)
    run = found.run

    def read(tx: Tx) -> RunDetail:
        logged, steps = run_log.show_run(tx, run.id, Filter())
        asked = tx.one(select(messages.c.text).where(messages.c.id == run.message_id))
        request = asked.text if asked else run.instruction if logged.summary else ""
        report = error_report(logged, steps, viewer.services.clean)
        tasks = [task.id for task in children_of(tx, run.id)]
        answer = (run.result or answer_of(tx, run)) if run.state == "done" else ""
        return RunDetail(logged, request, answer, steps, tasks, controls.can_retry(run), report)

    return await viewer.services.db.read(read)


@router.reading("/runs/{number}/context")
async def show_context(viewer: Admin, found: Finding) -> Seen | None:
    """What it had before it. Null for a run that held no conversation, such as a command."""
    await viewer.open(found.scope)
    return await context_of(viewer.services, found.run)


@router.page("/activity/{number}")
async def run_page(
    request: Request, found: Finding, detail: Annotated[RunDetail, Depends(show_run)]
) -> Response:
    return await page(request, "run.html", found=found, detail=detail, link=_link(found))


@router.page("/activity/{number}/context")
async def context_page(
    request: Request,
    found: Finding,
    detail: Annotated[RunDetail, Depends(show_run)],
    seen: Annotated[Seen | None, Depends(show_context)],
) -> Response:
    shown = {"found": found, "detail": detail, "link": _link(found), "seen": seen}
    return await page(request, "run_context.html", **shown)


@router.action("/runs/{number}/stop")
async def stop_run(viewer: Admin, found: Finding) -> Done:
    if not await controls.stop_run(found.scope, found.run.key, viewer.person):
        raise TagmateError("That has already ended.")
    return Done("Stopped.")


@router.action("/runs/{number}/retry", to="/activity/{id}")
async def retry_run(viewer: Admin, found: Finding) -> Done:
    """Start a failed request again. `id` is the new run's."""
    scope, run = found.scope, found.run
    elsewhere = viewer.identity.platform != scope.channel.platform
    if not (new := await controls.retry_run(scope, run.key, scope.person, as_asker=elsewhere)):
        raise TagmateError("Only a request that failed can be retried, and only once.")
    return Done("Trying again.", new)


def _wordless(run: LoggedRun) -> LoggedRun:
    return replace(run, summary="", error=None, files_received=(), files_shared=())


def _link(found: Found) -> str | None:
    place = found.run.place
    platform = found.scope.services.registry.platforms.get(place.channel.platform)
    return platform.link(place, place.thread) if platform and place.thread else None


def _openings(
    tx: Tx, reach: Reach, threads: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """The start of each thread's first message."""
    ids = {scope.channel.folder: number for number, scope in reach.scopes.items()}
    wanted = {(ids[folder], key): (folder, key) for folder, key in threads if folder in ids}
    c = messages.c
    among = c.channel_id.in_({n for n, _ in wanted}), c.key.in_({key for _, key in wanted})
    rows = tx.all(select(c.channel_id, c.key, c.text).where(*among))
    return {wanted[n, key]: run_log.one_line(text) for n, key, text in rows if (n, key) in wanted}
