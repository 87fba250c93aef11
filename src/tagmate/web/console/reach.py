"""Which part of the record someone may see, narrowed by what they ask for."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query

from tagmate.core.chat import Channel, Role
from tagmate.core.errors import TagmateError
from tagmate.governance.filters import Filter, find_person, parse_span
from tagmate.runtime.context import Scope
from tagmate.web.console.gates import Admin
from tagmate.web.console.viewer import NotYours, Viewer

_TIME = "In UTC: 2027-01-31, 2027-01, '2027-01-31 14:00', today, or how long ago, such as 7d."


@dataclass(frozen=True, slots=True)
class Reach:
    viewer: Viewer
    scopes: Mapping[int, Scope]  # The channels of which they are an admin.
    chosen: Scope | None
    within: Filter

    @property
    def channels(self) -> dict[str, Channel]:
        """By folder, in the order of their names."""
        found = (scope.channel for scope in self.scopes.values())
        return {c.folder: c for c in sorted(found, key=lambda c: (c.kind == "dm", c.name or c.id))}

    async def open_chosen(self) -> bool:
        """Picking one private channel opens it. True if that look is on the record."""
        return bool(self.chosen and await self.viewer.open(self.chosen))

    async def closed(self, folders: Iterable[str] | None = None) -> dict[str, int]:
        """The ids of those channels, or of all, whose content a list must withhold."""
        wanted = None if folders is None else set(folders)
        asked = [
            scope
            for scope in ([] if self.chosen else self.scopes.values())
            if scope.channel.kind != "public" and (wanted is None or scope.channel.folder in wanted)
        ]
        readable = await asyncio.gather(*map(self.viewer.may_read, asked))
        pairs = zip(asked, readable, strict=True)
        return {scope.channel.folder: scope.channel_id for scope, may in pairs if not may}


async def _reach(
    viewer: Admin,
    channel: Annotated[str, Query(max_length=300, description="A channel's folder name.")] = "",
    person: Annotated[str, Query(max_length=300, description="An id or a name.")] = "",
    since: Annotated[str, Query(max_length=60, description=_TIME)] = "",
    until: Annotated[str, Query(max_length=60, description=_TIME)] = "",
) -> Reach:
    scopes = await viewer.scopes(Role.ADMIN)
    chosen = next((s for s in scopes.values() if s.channel.folder == channel), None)
    if channel and not chosen:
        raise NotYours("There is no such channel, or you are not its admin.")
    ids = [chosen.channel_id] if chosen else None if viewer.sees_everything else list(scopes)
    start = parse_span(since)[0] if since.strip() else None
    end = parse_span(until)[1] if until.strip() else None
    if start is not None and end is not None and end <= start:
        raise TagmateError("The end must come after the start.")
    who = await viewer.services.db.read(find_person, person, ids) if person.strip() else None
    return Reach(viewer, scopes, chosen, Filter(ids, who, start, end))


Reaching = Annotated[Reach, Depends(_reach)]
