"""Who is in which room. For channels it follows from the agent's wishes and the defaults."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from sqlalchemy import bindparam, delete, func, select

from tagmate.hub.agents import Agent, Caller, Wishes, agents_of
from tagmate.hub.names import GLOBAL
from tagmate.hub.projects import Project, all_projects
from tagmate.hub.rooms import REACHABLE, Room, channels_for
from tagmate.hub.tables import members, rooms
from tagmate.store.database import Tx, upsert
from tagmate.store.schema import messages

_JOINED = (
    select(rooms)
    .join(members)
    .where(members.c.agent_id == bindparam("agent"), REACHABLE)
    .order_by(rooms.c.label, rooms.c.name)
)
_MEMBER = select(members.c.read_to).where(
    members.c.agent_id == bindparam("agent"), members.c.channel_id == bindparam("room")
)
_JOIN = upsert(members).on_conflict_do_nothing()
_NEWEST = select(func.max(messages.c.id))


def newest_message(tx: Tx) -> int:
    """In the whole store. Writers take turns, so no lower id can still appear."""
    return int(tx.one(_NEWEST)[0] or 0)


def join(tx: Tx, agent: Agent, channel_ids: Collection[int]) -> None:
    """What was said before is there to read, but is not news."""
    if channel_ids:
        start = dict.fromkeys(("read_to", "told_to"), newest_message(tx))
        tx.run(_JOIN, [{"agent_id": agent.id, "channel_id": n, **start} for n in channel_ids])


def is_member(tx: Tx, agent: Agent, room: Room) -> bool:
    return bool(tx.one(_MEMBER, {"agent": agent.id, "room": room.channel_id}))


def rooms_of(tx: Tx, caller: Caller) -> list[Room]:
    found = tx.all(_JOINED, {"agent": caller.agent.id, "here": caller.project.id})
    return [Room(*row) for row in found]


def follow_wishes(tx: Tx, project: Project, agents: Iterable[Agent]) -> None:
    """Bring subscriptions into line, in the channels that the project can reach."""
    reachable = channels_for(tx, project)
    for agent in agents:
        wishes = agent.profile.channels
        theirs = [
            r for r in reachable if r.address in wishes.exclude or not _away(agent, project, r)
        ]
        wanted = {room.channel_id for room in reachable if wants(wishes, project, room)}
        unwanted = members.c.channel_id.in_({room.channel_id for room in theirs} - wanted)
        tx.run(delete(members).where(members.c.agent_id == agent.id, unwanted))
        join(tx, agent, wanted)


def admit(tx: Tx, room: Room) -> None:
    """Subscribe those who wished for a new channel, or who take every default."""
    for project in all_projects(tx):
        if room.project in (GLOBAL, project.id):
            for agent in agents_of(tx, project.id, GLOBAL):
                if wants(agent.profile.channels, project, room):
                    join(tx, agent, [room.channel_id])


def wants(wishes: Wishes, project: Project, room: Room) -> bool:
    """A bare name in `exclude` turns off only a default. One with its scope overrules all."""
    full = _full_names(project, room)
    if not full.isdisjoint(wishes.exclude):
        return False
    if not full.isdisjoint((*wishes.everywhere, *wishes.project)):
        return True
    if room.project not in (GLOBAL, project.id):
        return False
    default = room.is_default and not wishes.never_default and room.name not in wishes.exclude
    return default or room.name in (wishes.project if room.project else wishes.everywhere)


def wishing(caller: Caller, room: Room, *, subscribed: bool) -> Wishes:
    """The caller's wishes, changed as little as will have that effect."""
    wishes, project = caller.agent.profile.channels, caller.project
    full = _full_names(project, room)
    # A global agent's file is read in every project, so it must say which one is meant.
    own = room.project == caller.agent.project or not room.project
    listed = "project" if room.project else "everywhere"
    if subscribed:
        wishes = replace(wishes, exclude=[n for n in wishes.exclude if n not in full])
        if wants(wishes, project, room):
            return wishes
        return _with(wishes, listed, [*getattr(wishes, listed), room.name if own else room.address])
    for name in ("project", "everywhere"):
        gone = full | {room.name} if own and name == listed else full
        wishes = _with(wishes, name, [n for n in getattr(wishes, name) if n not in gone])
    if not (wants(wishes, project, room) or _away(caller.agent, project, room)):
        return wishes
    entry = f"project:{room.name}" if own and room.project else room.address
    return replace(wishes, exclude=[*wishes.exclude, entry])


def _away(agent: Agent, project: Project, room: Room) -> bool:
    """Whether a global agent is in a linked project's channel is settled in that project."""
    return not agent.project and room.project not in (GLOBAL, project.id)


def _with(wishes: Wishes, listed: str, names: list[str]) -> Wishes:
    if listed == "project":
        return replace(wishes, project=names)
    return replace(wishes, everywhere=names)


def _full_names(project: Project, room: Room) -> set[str]:
    own = {f"project:{room.name}"} if room.project == project.id else set()
    return {room.address, f"{room.label}:{room.name}", *own}
