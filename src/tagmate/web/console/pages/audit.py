"""Searching, exporting and verifying the audit record."""

import asyncio
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from tagmate.core.errors import TagmateError
from tagmate.governance import audit, audit_search, export
from tagmate.governance.filters import names_of
from tagmate.store.database import dumps
from tagmate.web.console.desk import LARGEST, Desk, Done
from tagmate.web.console.gates import Operator
from tagmate.web.console.reach import Reach, Reaching
from tagmate.web.console.views import Entry, page

router = Desk("Audit")
MENU = [Entry("Audit", "/audit", "audit", 50)]

Record = dict[str, Any]

_WITHHELD = {"withheld": "private channel"}


@dataclass(frozen=True, slots=True)
class Entries:
    entries: list[Record]
    next: int | None  # The next page's `before`. A search for text can leave a page short.


async def _query(
    reach: Reaching,
    action: Annotated[
        str, Query(max_length=200, description="Such as `tool_call`, or `tool`.")
    ] = "",
    q: Annotated[str, Query(max_length=200, description="Text in an entry's detail.")] = "",
    run: Annotated[int | None, Query(ge=1, le=LARGEST)] = None,
) -> audit_search.Query:
    await reach.open_chosen()
    closed = await reach.closed() if q.strip() else {}
    actions = action.replace(",", " ").split()
    return audit_search.Query(reach.within, actions, run, q.strip(), list(closed.values()))


Asked = Annotated[audit_search.Query, Depends(_query)]


@router.reading("/audit")
async def search_audit(
    reach: Reaching,
    query: Asked,
    before: Annotated[int | None, Query(ge=1, le=2**62)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Entries:
    """The newest first. A private channel's detail is withheld unless it is the one asked for."""
    db = reach.viewer.services.db
    found, following = await db.read(audit_search.search_some, query, limit, before)
    return Entries(_screened(found, await reach.closed(e["channel"] for e in found)), following)


@router.page("/audit")
async def audit_page(
    request: Request, reach: Reaching, found: Annotated[Entries, Depends(search_audit)]
) -> Response:
    db = reach.viewer.services.db
    actions = await db.read(audit_search.actions)
    names = await db.read(names_of, [e["actor"] for e in found.entries if not e["actor_name"]])
    return await page(request, "audit.html", reach=reach, found=found, actions=actions, names=names)


@router.page("/audit/export")
@router.reading("/audit/export", response_class=Response)
async def export_audit(
    reach: Reaching, query: Asked, format: Literal["csv", "json"] = "csv"
) -> Response:
    """All that match, oldest first. The export is itself recorded."""
    db, where = reach.viewer.services.db, reach.chosen.channel_id if reach.chosen else None
    first = await db.read(audit_search.following, query, 0)  # Any error comes before the headers.
    await db.write(audit.record, "audit_exported", reach.viewer.person.id, where, format=format)

    async def chunks() -> AsyncIterator[str]:
        if format == "csv":
            yield "".join(export.csv_lines(audit_search.COLUMNS, ()))
        lead = "["
        async for some in _pages(reach, query, first):
            if format == "csv":
                lines = islice(export.csv_lines(audit_search.COLUMNS, some), 1, None)
                yield await asyncio.to_thread("".join, lines)  # No reply waits behind a page.
            else:
                yield lead + ",\n".join(map(dumps, some))
                lead = ",\n"
        if format == "json":
            yield "[]\n" if lead == "[" else "]\n"

    headers = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
    media_type = "text/csv" if format == "csv" else "application/json"
    return StreamingResponse(chunks(), media_type=media_type, headers=headers)


@router.action("/audit/verify", "read")
async def verify_audit(viewer: Operator) -> Done:
    """Walk the whole hash chain. The message names its head, to be kept elsewhere."""
    verdict = await viewer.services.db.read(audit.verify)
    if verdict.problem:
        raise TagmateError(f"The audit record is NOT intact. {verdict.problem}")
    return Done(f"The audit record is intact. Its head is {verdict.head}", verdict.head.id)


async def _pages(
    reach: Reach, query: audit_search.Query, some: list[Record]
) -> AsyncIterator[list[Record]]:
    while some:
        yield _screened(some, await reach.closed(entry["channel"] for entry in some))
        some = await reach.viewer.services.db.read(audit_search.following, query, some[-1]["id"])


def _screened(entries: list[Record], closed: Collection[str]) -> list[Record]:
    return [e | {"detail": _WITHHELD} if e["channel"] in closed else e for e in entries]
