"""Who is in which room. For channels it follows from the agent's wishes and the defaults."""

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import bindparam, delete, func, select

from tagmate.hub.agents import Agent, Caller, Wishes, to_agent
from tagmate.hub.names import GLOBAL
from tagmate.hub.projects import Project
from tagmate.hub.rooms import REACHABLE, Room, channels_for
from tagmate.hub.tables import agents as agent_rows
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
_SEATED = select(members.c.channel_id).where(members.c.agent_id == bindparam("agent"))
_JOIN = upsert(members).on_conflict_do_nothing()
_NEWEST = select(func.max(messages.c.id))


def newest_message(tx: Tx) -> int:
    """In the whole store. Writers take turns, so no lower id can still appear."""
    return int(tx.one(_NEWEST)[0] or 0)


def join(tx: Tx, agents: Iterable[Agent], *channel_ids: int) -> None:
    """What was said before is there to read, but is not news."""
    if rows := [{"agent_id": agent.id, "channel_id": n} for agent in agents for n in channel_ids]:
        start = dict.fromkeys(("read_to", "told_to"), newest_message(tx))
        tx.run(_JOIN, [row | start for row in rows])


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
        seated = {number for (number,) in tx.all(_SEATED, {"agent": agent.id})}
        wanted = {room.channel_id for room in reachable if wants(wishes, project.id, room)}
        if unwanted := seated.intersection(room.channel_id for room in theirs) - wanted:
            leaving = members.c.agent_id == agent.id, members.c.channel_id.in_(unwanted)
            tx.run(delete(members).where(*leaving))
        join(tx, [agent], *wanted - seated)


def admit(tx: Tx, room: Room) -> None:
    """Subscribe those who wished for a new channel, or who take every default."""
    found = select(agent_rows).where(~agent_rows.c.retired)
    if room.project:
        found = found.where(agent_rows.c.project.in_((room.project, GLOBAL)))
    if not room.is_default:  # Few name it, so the others' profiles need not be read.
        found = found.where(agent_rows.c.profile.contains(room.name, autoescape=True))
    known = map(to_agent, tx.all(found))
    join(tx, (a for a in known if wants(a.profile.channels, room.project, room)), room.channel_id)


def wants(wishes: Wishes, here: str, room: Room) -> bool:
    """A bare name in `exclude` turns off only a default. One with its scope overrules all."""
    full = _full_names(here, room)
    if not full.isdisjoint(wishes.exclude):
        return False
    if not full.isdisjoint((*wishes.everywhere, *wishes.project)):
        return True
    if room.project not in (GLOBAL, here):
        return False
    default = room.is_default and not wishes.never_default and room.name not in wishes.exclude
    return default or room.name in (wishes.project if room.project else wishes.everywhere)


def wishing(caller: Caller, room: Room, *, subscribed: bool) -> Wishes:
    """The caller's wishes, changed as little as will have that effect."""
    wishes, project = caller.agent.profile.channels, caller.project
    full = _full_names(project.id, room)
    # A global agent's file is read in every project, so it must say which one is meant.
    own = room.project == caller.agent.project or not room.project
    listed = "project" if room.project else "everywhere"
    if subscribed:
        wishes = replace(wishes, exclude=[n for n in wishes.exclude if n not in full])
        if wants(wishes, project.id, room):
            return wishes
        return _with(wishes, listed, [*getattr(wishes, listed), room.name if own else room.address])
    for name in ("project", "everywhere"):
        gone = full | {room.name} if own and name == listed else full
        wishes = _with(wishes, name, [n for n in getattr(wishes, name) if n not in gone])
    if not (wants(wishes, project.id, room) or _away(caller.agent, project, room)):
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


def _full_names(here: str, room: Room) -> set[str]:
    own = {f"project:{room.name}"} if room.project and room.project == here else set()
    return {room.address, f"{room.label}:{room.name}", *own}
