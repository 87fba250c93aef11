"""Finding entries in the audit record."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson
from sqlalchemy import ColumnElement, func, select

from tagmate.core.errors import TagmateError
from tagmate.governance.filters import Filter, iso
from tagmate.store.channels import all_channels
from tagmate.store.database import Tx, dumps
from tagmate.store.schema import audit, conversations, runs

COLUMNS = (
    *("id", "time", "actor", "actor_name", "action", "channel", "channel_name", "thread", "run"),
    *("detail", "hash"),
)
_PAGE = 2000
_EFFORT = 20_000

_c = audit.c


@dataclass(frozen=True, slots=True)
class Query:
    within: Filter = field(default_factory=Filter)
    actions: Sequence[str] = ()  # "tool" is also "tool_call", "tool_denied" and so on.
    run_id: int | None = None
    text: str = ""  # Anywhere in the detail. Unlike the others, it has no index.
    unsearched: Collection[int] = ()  # Channels whose detail `text` must give nothing away about.


def search(
    tx: Tx, query: Query, limit: int = 50, before: int | None = None
) -> list[dict[str, Any]]:
    """The newest entries that match. For the next page, pass the last one's id as `before`."""
    where = [*_where(tx, query), *([_c.id < before] if before else ())]
    return _page(tx, where, _c.id.desc(), limit)


def search_some(
    tx: Tx, query: Query, limit: int, before: int | None, effort: int = _EFFORT
) -> tuple[list[dict[str, Any]], int | None]:
    """A search that looks for its text in only so many entries, and the next one's `before`."""
    older = [_c.id < before] if before else []
    floor = None
    if query.text:
        others = select(_c.id).where(*_where(tx, replace(query, text="")), *older)
        floor = tx.one(others.order_by(_c.id.desc()).offset(effort).limit(1))
    where = [*_where(tx, query), *older, *([_c.id > floor.id] if floor else ())]
    found = _page(tx, where, _c.id.desc(), limit + 1)
    if len(found) > limit:
        return found[:limit], found[limit - 1]["id"]
    return found, floor.id + 1 if floor else None


def following(tx: Tx, query: Query, after: int) -> list[dict[str, Any]]:
    """A page of those that match, oldest first."""
    where = _where(tx, query)
    if not after and (since := query.within.since) is not None:
        # Without the sum, the planner looks for the first by reading all those before it.
        after = tx.one(select(func.min(_c.id - 1)).where(_c.at >= since))[0]
        if after is None:
            return []
    return _page(tx, [*where, _c.id > after], _c.id.asc(), _PAGE)


def everything(tx: Tx, query: Query) -> Iterator[dict[str, Any]]:
    """All that match, oldest first, read a page at a time."""
    after = 0
    while page := following(tx, query, after):
        yield from page
        after = page[-1]["id"]


def actions(tx: Tx) -> list[str]:
    """Those that occur. It hops along the index, where DISTINCT would read all of it."""
    found = [""]
    while action := tx.one(select(func.min(_c.action)).where(_c.action > found[-1]))[0]:
        found.append(action)
    return found[1:]


def _where(tx: Tx, query: Query) -> list[ColumnElement[bool]]:
    where = list(query.within.on(_c.channel_id, _c.actor, _c.at))
    if query.actions:
        known = actions(tx)
        where.append(_c.action.in_([a for name in query.actions for a in _meant(name, known)]))
    if query.run_id is not None:
        where.append(_c.run_id == query.run_id)
    if query.text:
        # The detail is JSON, and a tool's arguments are JSON inside that.
        once = dumps(query.text)[1:-1]
        twice = _c.detail.icontains(dumps(once)[1:-1], autoescape=True)
        where.append(_c.detail.icontains(once, autoescape=True) | twice)
        if query.unsearched:
            where.append(_c.channel_id.is_(None) | _c.channel_id.not_in(query.unsearched))
    return where


def _meant(name: str, known: Sequence[str]) -> list[str]:
    wanted = name.strip().lower().replace("-", "_")
    if found := [action for action in known if f"{action}_".startswith(f"{wanted}_")]:
        return found
    raise TagmateError(
        f"No entry has the action {name[:40]!r}. On the record: {', '.join(known) or 'nothing'}."
    )


def _page(
    tx: Tx, where: Sequence[ColumnElement[bool]], order: ColumnElement[Any], limit: int
) -> list[dict[str, Any]]:
    ids = select(_c.id).where(*where).order_by(order).limit(limit)
    joined = audit.outerjoin(runs, runs.c.id == _c.run_id).outerjoin(conversations)
    wanted = select(audit, runs.c.requester_id, runs.c.requester_name, conversations.c.thread)
    rows = tx.all(wanted.select_from(joined).where(_c.id.in_(ids)).order_by(order))
    channels = {n: (channel.folder, channel.name) for n, channel in all_channels(tx).items()}
    found = []
    for id_, at, channel, run, actor, action, detail, _, _, hash_, asker, name, thread in rows:
        who = actor, name if asker == actor else ""
        where_ = *channels.get(channel, ("", "")), thread or "", run
        values = id_, iso(at), *who, action, *where_, detail and orjson.loads(detail), hash_.hex()
        found.append(dict(zip(COLUMNS, values, strict=True)))
    return found
