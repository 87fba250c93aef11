"""Rooms: channels, DMs and notes. Each is a channel of the local platform."""

import hashlib
from typing import Literal, NamedTuple

from sqlalchemy import BindParameter, bindparam, func, insert, select, update

from tagmate.core.chat import Channel, Person
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.hub.agents import Scope
from tagmate.hub.names import GLOBAL, call, channel_name, plain
from tagmate.hub.projects import Project, find_project, linked_projects
from tagmate.hub.tables import links, rooms
from tagmate.store.channels import save_channel
from tagmate.store.database import Tx

Kind = Literal["channel", "dm", "notes"]

MAX_CHANNELS = 200  # In each project, and globally. Archived ones don't count.

_c = rooms.c
_here: BindParameter[str] = bindparam("here")
_OUT = select(links.c.target).where(links.c.source == _here)
_IN = select(links.c.source).where(links.c.target == _here)
_OWN = (_c.project == GLOBAL) | ((_c.project == _here) & (_c.peer == _here))
# The isolation of projects: all that the project `here` may read. A DM belongs to both its
# sides, for as long as either is linked to the other.
REACHABLE = (
    _OWN
    | ((_c.kind != "dm") & _c.project.in_(_OUT))
    | ((_c.project == _here) & (_c.peer.in_(_OUT) | _c.peer.in_(_IN)))
    | ((_c.peer == _here) & (_c.project.in_(_OUT) | _c.project.in_(_IN)))
)
_FIND = select(rooms).where(*(_c[n] == bindparam(n) for n in ("kind", "project", "name", "peer")))
_CHANNELS = select(rooms).where(_c.kind == "channel", REACHABLE).order_by(_c.label, _c.name)


class Room(NamedTuple):
    channel_id: int
    kind: Kind
    project: str
    peer: str
    name: str
    label: str
    description: str
    is_default: bool
    archived: bool

    @property
    def address(self) -> str:
        """A channel's id in tools and agent files."""
        return f"proj_{self.project}:{self.name}" if self.project else f"global:{self.name}"

    @property
    def channel(self) -> Channel:
        """The dots keep its folder apart from those of other local channels."""
        home, key, title = self.project or "global", self.name, self.name
        if self.kind != "channel":
            digest = hashlib.sha256(f"{self.peer} {self.name}".encode()).hexdigest()[:16]
            key, title = f"{self.kind}.{digest}", f"{self.kind}:{self.name}"
        return Channel("local", f"hub.{home}", f"hub.{home}.{key}", f"{self.label}:{title}")


def find_room(tx: Tx, kind: Kind, project: str, name: str, peer: str | None = None) -> Room | None:
    which = {"kind": kind, "project": project, "name": name}
    row = tx.one(_FIND, which | {"peer": project if peer is None else peer})
    return Room(*row) if row else None


def open_room(
    tx: Tx,
    kind: Kind,
    project: Project | None,
    name: str,
    description: str = "",
    *,
    peer: str | None = None,
    is_default: bool = False,
) -> Room:
    """The room, made if it is new. With no project it is global. Nothing is checked."""
    home, label = (project.id, project.name) if project else (GLOBAL, "global")
    if room := find_room(tx, kind, home, name, peer):
        return room
    room = Room(0, kind, home, peer or home, name, label, description, is_default, False)
    room = room._replace(channel_id=save_channel(tx, room.channel))
    tx.run(insert(rooms), room._asdict())
    return room


def load_room(tx: Tx, channel_id: int) -> Room | None:
    """None if this channel of the store is not the hub's."""
    row = tx.one(select(rooms).where(_c.channel_id == channel_id))
    return Room(*row) if row else None


def channels_for(tx: Tx, project: Project) -> list[Room]:
    return [Room(*row) for row in tx.all(_CHANNELS, {"here": project.id})]


def in_scope(room: Room, scope: Scope) -> bool:
    return scope == "all" or (scope == "project") == bool(room.project)


def locate(
    tx: Tx, project: Project, written: str, scope: Scope = "all"
) -> tuple[Room | None, Project | None, str]:
    """The channel that an agent means, if it exists, and its project and name in any case.

    A bare name is the project's, or else global.
    """
    where, colon, name = plain(written).removeprefix("#").rpartition(":")
    name, homes = channel_name(name), list[Project | None]()
    if not colon:
        homes += [project] * (scope != "global") + [None] * (scope != "project")
    elif where == "global":
        homes.append(None)
    elif where == "project" or project.is_called(where):
        homes.append(project)
    else:
        homes += [other for other in linked_projects(tx, project.id) if other.is_called(where)]
    if not homes:
        raise TagmateError(
            f"There is no project {where[:80]!r} that you can reach. {call('list_channels')} shows "
            "your channels. Another project's need `tagmate agents link`, run by a person."
        )
    for home in homes:
        if room := find_room(tx, "channel", home.id if home else GLOBAL, name):
            return room, home, name
    return None, homes[0], name


def existing_channel(tx: Tx, project: Project, written: str, scope: Scope = "all") -> Room:
    room, _, name = locate(tx, project, written, scope)
    if not room:
        making = call("create_channel", channel_id=name, description="...")
        raise TagmateError(
            f"There is no channel {written[:80]!r}. See {call('list_channels')}, or use {making}."
        )
    return room


def operators_channel(tx: Tx, written: str) -> Room:
    """For the operator, who may name any: `global:name`, or `project:name` by name or id."""
    where, colon, name = plain(written).removeprefix("#").rpartition(":")
    if not colon:
        raise TagmateError(f"Say whose channel it is: global:{name}, or PROJECT:{name}.")
    home = GLOBAL if where == "global" else find_project(tx, where).id
    if not (room := find_room(tx, "channel", home, channel_name(name))):
        raise TagmateError(f"The hub has no channel {written[:80]!r}.")
    return room


def is_full(tx: Tx, project: Project | None) -> bool:
    theirs = _c.kind == "channel", _c.project == (project.id if project else GLOBAL), ~_c.archived
    return bool(tx.one(select(func.count()).where(*theirs))[0] >= MAX_CHANNELS)


def require_space(tx: Tx, project: Project | None) -> None:
    if is_full(tx, project):
        raise TagmateError(
            f"There are {MAX_CHANNELS} channels here already, which is the most. Make room "
            f"with {call('archive_channel', channel_id='...')}."
        )


def change_room(tx: Tx, by: Person, room: Room, change: str, **values: object) -> Room:
    changing = update(rooms).where(_c.channel_id == room.channel_id).values(values)
    audit.record(tx, "hub_channel", by.id, room.channel_id, change=change)
    return Room(*tx.one(changing.returning(rooms)))
