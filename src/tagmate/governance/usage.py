"""What was spent, from the daily sums that the meter keeps."""

import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, case, cast, func, select

from tagmate.core.errors import TagmateError
from tagmate.governance.caps import DOLLAR
from tagmate.governance.filters import Filter, iso
from tagmate.store.channels import all_channels
from tagmate.store.database import Tx
from tagmate.store.schema import runs, usage_days

_c = usage_days.c
GROUPS = {
    "channel": _c.channel_id,
    "person": _c.requester_id,
    "model": _c.model,
    "kind": _c.purpose,
    "day": _c.day,
    "month": func.substr(_c.day, 1, 7),
}
# `input` includes the cached tokens. The last two count requests.
_SUMS = "requests", "input", "cache_read", "cache_write", "output", "cost", "unpriced", "estimated"
FIGURES = (*_SUMS[:5], "tokens", "usd", *_SUMS[6:])
_NAMED = "channel", "person"


def columns(by: Sequence[str]) -> list[str]:
    keys = [key for name in by for key in (name, f"{name}_name")[: 1 + (name in _NAMED)]]
    return [*keys, *FIGURES]


def report(
    tx: Tx,
    by: Sequence[str],
    within: Filter,
    *,
    model: str | None = None,
    kind: str | None = None,
) -> list[dict[str, Any]]:
    """A record for each group, in order of time and then the dearest first. Days count whole."""
    if stray := next((name for name in by if name not in GROUPS), None):
        raise TagmateError(f"Usage can't go by {stray[:40]!r}. Choose from {', '.join(GROUPS)}.")
    where = _covered(within)
    if model:
        where.append(_c.model.icontains(model, autoescape=True))
    if kind:
        where.append(_c.purpose == kind.lower())
    keys = [GROUPS[name].label(name) for name in dict.fromkeys(by)]
    sums = (cast(func.sum(_c[name]), BigInteger).label(name) for name in _SUMS)
    query = select(*keys, *sums, func.max(_c.run_id).label("run")).where(*where).group_by(*keys)
    names = query.selected_columns.keys()
    records = [dict(zip(names, row, strict=True)) for row in tx.all(query)]
    records = [record for record in records if record["requests"]]
    for record in records:
        record["tokens"] = record["input"] + record["output"]
        record["usd"] = record["cost"] / DOLLAR
    records.sort(key=lambda r: (r.get("day") or r.get("month", ""), -r["usd"], -r["tokens"]))
    _name(tx, by, records)
    wanted = columns(by)
    return [{name: record[name] for name in wanted} for record in records]


def daily(
    tx: Tx, by: str, within: Filter, named: Sequence[str | int]
) -> list[tuple[str, int | None, int, float]]:
    """Day, group, tokens and dollars. A group is its place in `named`, and None for all others."""
    place = case(*((GROUPS[by] == key, n) for n, key in enumerate(named)), (_c.day == "", None))
    parts = select(_c.day, place.label("place"), _c.input, _c.output, _c.cost)
    c = parts.where(*_covered(within)).subquery().c
    sums = select(c.day, c.place, func.sum(c.input + c.output), func.sum(c.cost))
    rows = tx.all(sums.group_by(c.day, c.place))
    return [(day, at, int(tokens), int(cost) / DOLLAR) for day, at, tokens, cost in rows]


def total(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {name: sum(record[name] for record in records) for name in FIGURES}


def _covered(within: Filter) -> list[ColumnElement[bool]]:
    where = list(within.on(_c.channel_id, _c.requester_id))
    if within.since is not None:
        where.append(_c.day >= iso(within.since)[:10])
    if within.until is not None:
        where.append(_c.day <= iso(math.ceil(within.until) - 1)[:10])
    return where


def _name(tx: Tx, by: Sequence[str], records: Sequence[dict[str, Any]]) -> None:
    """Names are looked up, and never copied into the sums, so that an erased one is gone."""
    if "channel" in by:
        channels = all_channels(tx)
        for record in records:
            channel = channels[record["channel"]]
            record["channel"], record["channel_name"] = channel.folder, channel.name
    if "person" in by:
        latest: dict[str, int] = {}
        for record in records:
            latest[record["person"]] = max(latest.get(record["person"], 0), record["run"] or 0)
        ids = list(latest.values())
        names: dict[str, str] = {}
        for start in range(0, len(ids), 5000):
            asked = select(runs.c.requester_id, runs.c.requester_name)
            found = tx.all(asked.where(runs.c.id.in_(ids[start : start + 5000])))
            names |= {row.requester_id: row.requester_name for row in found}
        for record in records:
            record["person_name"] = names.get(record["person"], "")
