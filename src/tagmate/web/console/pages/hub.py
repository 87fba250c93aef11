"""The agent hub from above: its projects, their agents and channels, and traffic over time."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

from fastapi import APIRouter, Request, Response

from tagmate.hub import agents, overview, projects
from tagmate.hub.bridge.changes import survey
from tagmate.hub.digest.schedule import all_digests
from tagmate.hub.names import GLOBAL
from tagmate.hub.projects import Project
from tagmate.hub.rooms import Room
from tagmate.runtime import wording
from tagmate.runtime.services import Services
from tagmate.store.database import StoreError, Tx
from tagmate.web.console import charts
from tagmate.web.console.formats import compact
from tagmate.web.console.gates import Operator
from tagmate.web.console.viewer import NotFound, Viewer
from tagmate.web.console.views import Entry, page

router = APIRouter(include_in_schema=False)
MENU = [Entry("Agents", "/hub", "terminal", 45, shown_to="operator")]

TOPIC = "hub"
EVERYWHERE = Project(GLOBAL, "global", "")
Period = Literal["hour", "day", "month"]

_PERIODS = {"hour": (120, 30), "day": (3600, 24), "month": (86400, 30)}  # Seconds, and columns.
_CHARTED = 5
_LOOK_EVERY, _LINGER = 0.25, 10


@dataclass(frozen=True, slots=True)
class Traffic:
    chart: charts.Chart
    names: list[str]  # Of its series, but for the others.
    totals: Counter[str]


@router.get("/hub")
async def hub_page(request: Request, viewer: Operator, period: Period = "day") -> Response:
    def read(tx: Tx) -> dict[str, object]:
        homes, listed = [*projects.all_projects(tx), EVERYWHERE], overview.listed_rooms(tx)
        rooms, notes = [room for room, _ in listed], overview.note_counts(tx)
        present = agents.agents_of(tx, *(home.id for home in homes))
        latest = {r.project: at for r, at in sorted(listed, key=lambda it: it.last_at or 0)}
        return {
            "homes": sorted(homes, key=lambda home: -(latest.get(home.id) or 0)),
            "latest": latest,
            "agents": Counter(agent.project for agent in present),
            "problems": Counter(agent.project for agent in present if agent.problem),
            "channels": Counter(r.project for r in rooms if r.kind == "channel" and not r.archived),
            "notes": sum(notes.values()),
            "traffic": _traffic(tx, viewer, rooms, period, lambda room: room.label),
            "spans": survey(tx, viewer.services),
        }

    values = await viewer.services.db.read(read)
    return await live_page(request, "hub/index.html", period=period, **values)


@router.get("/hub/projects/{name}")
async def project_page(
    request: Request, viewer: Operator, name: str, period: Period = "day"
) -> Response:
    def read(tx: Tx) -> dict[str, object]:
        home = next((p for p in (EVERYWHERE, *projects.all_projects(tx)) if p.name == name), None)
        if not home:
            raise NotFound("The hub has no such project.")
        listed, links = overview.listed_rooms(tx, home.id), projects.all_links(tx)
        return {
            "home": home,
            "listed": listed,
            "agents": agents.agents_of(tx, home.id),
            "notes": overview.note_counts(tx),
            "traffic": _traffic(tx, viewer, [room for room, _ in listed], period, _series),
            "spans": {span.room.channel_id: span for span in survey(tx, viewer.services)},
            "reaches": [target.name for source, target in links if source == home],
            "reached": [source.name for source, target in links if target == home],
            "digest": next((d for d in all_digests(tx) if d.room.project == home.id), None),
        }

    values = await viewer.services.db.read(read)
    return await live_page(request, "hub/project.html", period=period, **values)


async def live_page(request: Request, template: str, **values: object) -> Response:
    """Agents write from other processes, so the store is watched, but only while a page is open."""
    services, state = request.state.viewer.services, request.app.state
    if not getattr(state, "hub_watch", None) or state.hub_watch.done():
        state.hub_watch = services.tasks.start(_watch(services), "hub pages")
    return await page(request, template, topic=TOPIC, **values)


async def _watch(services: Services) -> None:
    seen, wanted_at = None, time.monotonic()
    while time.monotonic() - wanted_at < _LINGER:
        if services.news.is_heard(TOPIC):
            wanted_at = time.monotonic()
            with contextlib.suppress(StoreError):
                if (now := await services.db.read(overview.stamp)) != seen:
                    seen = now
                    services.news.deliver(TOPIC)  # Each web process watches for itself.
        await asyncio.sleep(_LOOK_EVERY)


def _series(room: Room) -> str:
    return {"dm": "DMs", "notes": "Notes"}.get(room.kind, f"#{room.name}")


def _traffic(
    tx: Tx, viewer: Viewer, rooms: Sequence[Room], period: Period, series: Callable[[Room], str]
) -> Traffic:
    """Columns start on the viewer's own clock."""
    (size, count), zone = _PERIODS[period], wording.zone(viewer.person)
    offset = datetime.now(zone).utcoffset()
    now = int(time.time())
    start = now - (now + int(offset.total_seconds() if offset else 0)) % size - (count - 1) * size
    named = {room.channel_id: series(room) for room in rooms}
    cells, totals = Counter[tuple[str, int]](), Counter[str]()
    for channel_id, column, messages in overview.traffic(tx, rooms, start, size):
        cells[named[channel_id], min(column, count - 1)] += messages
        totals[named[channel_id]] += messages
    # In a fixed order, so that colours don't change places as the page updates.
    top = sorted(name for name, _ in totals.most_common(_CHARTED))
    moments = [datetime.fromtimestamp(start + n * size, UTC) for n in range(count)]
    columns: dict[date, list[float]] = {moment: [0] * (len(top) + 1) for moment in moments}
    for (name, column), messages in cells.items():
        columns[moments[column]][top.index(name) if name in top else -1] += messages
    form = "%d %b" if period == "month" else "%H:%M"
    labels = [f"{moment.astimezone(zone):{form}}" for moment in moments]
    chart = charts.stacked(columns, [*top, "Others"], None, _whole, labels=labels, least_step=1)
    return Traffic(chart, top, totals)


def _whole(count: float) -> str:
    return compact(count) if count == int(count) else ""
