"""Blotting erased wording out of what the teammate wrote: transcripts, replies and the audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Table, bindparam, func, select, update

from tagmate.core.chat import Role
from tagmate.erasure.readers import Readers
from tagmate.runtime import endings
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import PLAIN_DETAIL, after_edit, is_chat_detail, restate
from tagmate.runtime.services import Services
from tagmate.store import journal
from tagmate.store.database import Row, Tx
from tagmate.store.runs import UNFINISHED, find_runs
from tagmate.store.schema import approvals, audit, entries, messages, outbox, runs

_PAGE = 100
_WITHDRAWN = (
    "A message that this drew on was deleted, so I stopped. Ask again if it is still wanted."
)
_m, _r = messages.c, runs.c

Change = dict[str, Any]
Changes = Sequence[tuple[Row, Change]]


@dataclass(frozen=True, slots=True)
class _Place:
    """Where an echo can be. `blot` gives a row's changes, and `write` makes them."""

    table: Table
    where: Sequence[ColumnElement[bool]]
    blot: Callable[[Echo, Row], Change]
    write: Callable[[Tx, Services, Changes], None]


def allow_remaining(tx: Tx, channel_id: int, echo: Echo, latest: int) -> None:
    """Let so many of the channel's latest messages vouch for their words."""
    unprompted = (_m.author_role != int(Role.SELF)) | (_m.at < echo.since)
    theirs = _m.channel_id == channel_id, unprompted, ~_m.deleted
    query = select(_m.text, _m.author_name, _m.files).where(*theirs).order_by(_m.at.desc())
    for page in tx.connection.execute(query.limit(latest)).partitions(500):
        echo.allow({part for row in page for part in row if part})


async def blot_store(services: Services, channel_id: int, echo: Echo) -> None:
    """Rows are searched beside the writer, which is given only those that must change."""
    readers = Readers(services, channel_id, echo)
    for place in _places(channel_id, echo.since):
        [key] = place.table.primary_key
        listed = await services.db.read(Tx.all, select(key).where(*place.where).order_by(key))
        for start in range(0, len(listed), _PAGE):
            page = key.in_([row[0] for row in listed[start : start + _PAGE]])
            suspects = await services.db.read(_suspects, place, page, echo)
            # Each reply that is blotted shows who else could have read the wording.
            for rows in [[row] for row in suspects] if place.table is messages else [suspects]:
                if rows and (found := await services.db.read(_changes, place, rows, readers)):
                    await services.db.write(_blot, services, place, found, readers)


def _places(channel_id: int, since: float) -> list[_Place]:
    lately = _r.ended_at.is_(None) | (_r.ended_at >= since)
    # A run at work holds its transcript in memory, so it has its turn when it ends or waits.
    theirs = _r.channel_id == channel_id, lately, ~_r.erased, _r.state != "running"
    their_ids, talks = select(_r.id).where(*theirs), select(_r.conversation_id).where(*theirs)
    written = entries.c.conversation_id.in_(talks), entries.c.run_id.in_(their_ids)
    ours = _m.channel_id == channel_id, _m.at >= since, _m.author_role == int(Role.SELF)
    first = select(func.min(audit.c.id)).where(audit.c.at >= since).scalar_subquery()
    refused = outbox.c.body.is_not(None), outbox.c.error.is_not(None)
    return [
        # Replies come first: `Readers` looks at which of them were blotted.
        _Place(messages, [*ours, ~_m.deleted], _in("text"), _reply),
        _Place(
            approvals, [approvals.c.run_id.in_(their_ids)], _in("arguments", "reason"), _approval
        ),
        _Place(entries, written, _in_entry, _entry),
        _Place(runs, theirs, _in("instruction", "result"), _run),
        _Place(outbox, [outbox.c.channel_id == channel_id, *refused], _in("body"), _unsent),
        _Place(audit, [audit.c.channel_id == channel_id, audit.c.id >= first], _in_audit, _audit),
    ]


def _suspects(tx: Tx, place: _Place, page: ColumnElement[bool], echo: Echo) -> list[Row]:
    rows = tx.all(select(place.table).where(page).order_by(*place.table.primary_key))
    return [row for row in rows if place.blot(echo, row)]


def _changes(tx: Tx, place: _Place, rows: Sequence[Row], readers: Readers) -> Changes:
    theirs = (readers.echo_for(tx, row.id if place.table is runs else row.run_id) for row in rows)
    found = ((row, place.blot(echo, row)) for row, echo in zip(rows, theirs, strict=True))
    return [(row, change) for row, change in found if change]


def _blot(tx: Tx, services: Services, place: _Place, found: Changes, readers: Readers) -> None:
    """A row that has changed since it was searched is searched again."""
    [key], known = place.table.primary_key, dict(found)
    rows = tx.all(select(place.table).where(key.in_([row[0] for row in known])))
    again = _changes(tx, place, [row for row in rows if row not in known], readers)
    if still := [*((row, known[row]) for row in rows if row in known), *again]:
        place.write(tx, services, still)


def _changed(echo: Echo, values: Change) -> Change:
    blotted = {name: echo.blot_value(v) for name, v in values.items() if v not in (None, "")}
    return {name: value for name, value in blotted.items() if value != values[name]}


def _in(*columns: str) -> Callable[[Echo, Row], Change]:
    return lambda echo, row: _changed(echo, {name: getattr(row, name) for name in columns})


def _in_entry(echo: Echo, row: Row) -> Change:
    body = orjson.loads(row.body)
    change = _changed(echo, {name: body.get(name) for name in ("text", "receipt", "native")})
    calls = [c | _changed(echo, {"arguments": c["arguments"]}) for c in body.get("calls", ())]
    if calls != body.get("calls", []):
        change["calls"] = calls
    # A provider's own form of a response is signed, so it can only be dropped.
    return change | {"native": ""} if change and row.kind == "response" else change


def _in_audit(echo: Echo, row: Row) -> Change:
    detail = orjson.loads(row.detail) if is_chat_detail(row) else {}
    return _changed(echo, {key: detail[key] for key in detail.keys() - PLAIN_DETAIL})


def _update(tx: Tx, table: Table, changes: Changes) -> None:
    [key] = table.primary_key
    statement = update(table).where(key == bindparam("row"))
    for row, change in changes:
        tx.run(statement, {"row": row[0], **change})


def _approval(tx: Tx, services: Services, changes: Changes) -> None:
    """Nobody may be asked to approve one call and have another made."""
    _update(tx, approvals, changes)
    waiting = _r.id.in_([row.run_id for row, _ in changes if row.state == "pending"])
    for run in find_runs(tx, waiting, UNFINISHED):
        endings.fail(tx, services, run, _WITHDRAWN)


def _entry(tx: Tx, services: Services, changes: Changes) -> None:
    for row, change in changes:
        journal.rewrite(tx, row.id, orjson.loads(row.body) | change)


def _run(tx: Tx, services: Services, changes: Changes) -> None:
    _update(tx, runs, changes)


def _reply(tx: Tx, services: Services, changes: Changes) -> None:
    _update(tx, messages, changes)
    after_edit(tx, services, *(row for row, _ in changes))


def _unsent(tx: Tx, services: Services, changes: Changes) -> None:
    _update(tx, outbox, [(row, {"body": None, "error": None}) for row, _ in changes])


def _audit(tx: Tx, services: Services, changes: Changes) -> None:
    restate(tx, [(row, orjson.loads(row.detail) | change) for row, change in changes])
