"""What was spent: over time, by whom and on what, against the limits."""

import asyncio
import contextlib
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from tagmate.config.amounts import dollars
from tagmate.config.budget import Budget
from tagmate.core.errors import ConfigError
from tagmate.governance import export, ledger, usage
from tagmate.governance.caps import Payer, caps_of
from tagmate.governance.filters import Filter
from tagmate.store.database import Tx
from tagmate.web.console import charts
from tagmate.web.console.desk import Desk
from tagmate.web.console.formats import compact, words
from tagmate.web.console.pages.budget import Use
from tagmate.web.console.reach import Reach, Reaching
from tagmate.web.console.views import Entry, page

router = Desk("Spend")
MENU = [Entry("Spend", "/spend", "spend", 40)]

By = Literal["channel", "person", "model", "kind"]
Groups = Annotated[list[Literal[By, "day", "month"]], Query(max_length=6)]
Record = dict[str, Any]

_CHARTED, _LISTED, _NEAREST = 5, 25, 6


@router.reading("/usage")
async def report_usage(reach: Reaching, by: Groups = ["channel"]) -> list[Record]:  # noqa: B006
    """A record for each group. Days are UTC and count whole. With no `since`, it is all time."""
    return await reach.viewer.services.db.read(usage.report, by, reach.within)


@router.page("/spend/export")
async def export_spend(
    reach: Reaching, by: By = "channel", days: Annotated[int, Query(ge=1, le=92)] = 30
) -> Response:
    groups = "day", by
    found = await reach.viewer.services.db.read(usage.report, groups, _lately(reach, days))
    headers = {"Content-Disposition": 'attachment; filename="spend.csv"'}
    text = await asyncio.to_thread("".join, export.csv_lines(usage.columns(groups), found))
    return Response(text, media_type="text/csv", headers=headers)


@router.page("/spend")
async def spend_page(
    request: Request,
    reach: Reaching,
    by: By = "channel",
    days: Annotated[int, Query(ge=1, le=92)] = 30,
    unit: Literal["usd", "tokens"] | None = None,
) -> Response:
    within, db = _lately(reach, days), reach.viewer.services.db
    groups = await db.read(usage.report, [by], within)
    total = usage.total(groups)
    unit = unit or ("usd" if total["usd"] or not total["tokens"] else "tokens")
    groups.sort(key=lambda record: -record[unit])
    channels = reach.channels
    for record in groups[:_LISTED]:
        record["label"] = (
            words(record[by]) if by == "kind" else record.get(f"{by}_name") or record[by]
        )
        if by == "channel" and (channel := channels.get(record[by])):
            record["label"] = request.app.state.templates.filters["channel"](channel)
    nearest = await db.read(_nearest, reach)
    cap = _daily_cap(reach, nearest, unit == "usd")
    chart = await db.read(_chart, reach, within, by, groups[:_CHARTED], unit, cap)
    rest = usage.total(groups[_LISTED:]) | {"count": len(groups[_LISTED:])}
    shown: Record = {"by": by, "days": days, "unit": unit, "total": total, "chart": chart}
    shown |= {"cap": cap, "groups": groups[:_LISTED], "rest": rest, "charted": _CHARTED}
    return await page(request, "spend.html", reach=reach, nearest=nearest[:_NEAREST], **shown)


def _lately(reach: Reach, days: int) -> Filter:
    return replace(reach.within, since=time.time() - (days - 1) * 86400, until=None)


def _chart(
    tx: Tx, reach: Reach, within: Filter, by: By, top: list[Record], unit: str, cap: float | None
) -> charts.Chart:
    ids = {scope.channel.folder: number for number, scope in reach.scopes.items()}
    named = [ids.get(record[by], 0) if by == "channel" else record[by] for record in top]
    first, today = datetime.fromtimestamp(within.since or 0, UTC).date(), datetime.now(UTC).date()
    days = {first + timedelta(n): [0.0] * (_CHARTED + 1) for n in range((today - first).days + 1)}
    for day, place, tokens, usd in usage.daily(tx, by, within, named):
        if values := days.get(date.fromisoformat(day)):
            values[_CHARTED if place is None else place] = usd if unit == "usd" else tokens
    names = [record["label"] for record in top] + ["Others"] * (_CHARTED + 1)
    return charts.stacked(days, names, cap, dollars if unit == "usd" else compact)


def _nearest(tx: Tx, reach: Reach) -> list[tuple[str, Use]]:
    """Limits by folder: first the installation's, which has none, then the most used."""
    meter, whole = reach.viewer.services.meter, reach.within.channels is None
    caps = {Payer(0): meter.caps(None)} if whole else {}
    alone = Budget()  # No limit of the installation's is set in it.
    for scope in [reach.chosen] if reach.chosen else reach.scopes.values():
        with contextlib.suppress(ConfigError):
            payer = Payer.at(tx, scope.channel_id) if reach.chosen else Payer(scope.channel_id)
            caps[payer] = caps_of(scope.config.budget, alone)
    found = [
        (reach.scopes[payer.channel_id].channel.folder if payer.channel_id else "", Use.of(balance))
        for payer, balances in ledger.balances_of(tx, caps).items()
        for balance in balances
        if balance.used or reach.chosen or not payer.channel_id
    ]
    return sorted(found, key=lambda pair: (bool(pair[0]), -pair[1].used / (pair[1].limit or 1)))


def _daily_cap(reach: Reach, limits: list[tuple[str, Use]], money: bool) -> float | None:
    """The one that binds all that is charted."""
    whose = reach.chosen.channel.folder if reach.chosen else ""
    daily = (use for folder, use in limits if folder == whose and use.key.endswith("_day"))
    return next((use.limit - use.granted for use in daily if use.money == money), None)
