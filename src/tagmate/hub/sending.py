"""What an agent may send, and where: channels, DMs under the recipient's policy, and notes."""

from sqlalchemy import bindparam, select

from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.hub import agents, members, rooms
from tagmate.hub.agents import Agent, Caller, Scope
from tagmate.hub.bridge.rows import notice
from tagmate.hub.names import GLOBAL, call
from tagmate.hub.posts import Draft, post
from tagmate.hub.projects import Project, load_project
from tagmate.hub.rooms import Room
from tagmate.hub.rules import Rules
from tagmate.hub.tables import agents as agent_rows
from tagmate.hub.tables import members as member_rows
from tagmate.hub.tables import rooms as room_rows
from tagmate.store.database import Tx

_mine, _theirs = member_rows.alias(), member_rows.alias()
_PARTNERS = (
    select(agent_rows)
    .join(_theirs, _theirs.c.agent_id == agent_rows.c.id)
    .join(_mine, _mine.c.channel_id == _theirs.c.channel_id)
    .join(room_rows, room_rows.c.channel_id == _mine.c.channel_id)
    .where(_mine.c.agent_id == bindparam("agent"), room_rows.c.kind == "dm", rooms.REACHABLE)
    .where(~agent_rows.c.retired)
)


def send(tx: Tx, caller: Caller, room: Room, draft: Draft) -> int:
    if room.archived:
        restoring = call("archive_channel", channel_id=room.address, restore=True)
        raise TagmateError(f"#{room.name} is archived. To use it again: {restoring}.")
    if not (number := post(tx, room, caller.agent.person, draft)):
        raise TagmateError("This was not stored: the operator has erased such messages here.")
    notice(tx, room, number, draft.text)
    return number


def channel_for(tx: Tx, caller: Caller, rules: Rules, written: str, scope: Scope = "all") -> Room:
    """It is created on first use, if the rules allow that."""
    room, home, name = rooms.locate(tx, caller.project, written, scope)
    if not (room or rules.auto_create_channels):
        return rooms.existing_channel(tx, caller.project, written, scope)
    return room or create_channel(tx, caller, home, name)


def create_channel(
    tx: Tx,
    caller: Caller,
    home: Project | None,
    name: str,
    description: str = "",
    is_default: bool = False,
) -> Room:
    if home and home != caller.project:
        raise TagmateError(f"{home.name} has no #{name}, and only its own agents can create it.")
    rooms.require_space(tx, home)
    room = rooms.open_room(tx, "channel", home, name, description, is_default=is_default)
    audit.record(tx, "hub_channel", caller.agent.person.id, room.channel_id, change="create")
    members.admit(tx, room)
    return room


def recipient(tx: Tx, caller: Caller, written: str, scope: Scope = "all") -> Agent:
    """One that hides can be reached by those whom it lists, or whom it wrote to."""
    here = {"agent": caller.agent.id, "here": caller.project.id}
    near = agents.own_agent(tx, caller.project, written) if scope == "all" else None
    if near and agents.is_visible(near, caller.project):
        return near
    known = {
        agent.id: agent
        for agent in agents.within_reach(tx, caller.project, scope)
        if agents.is_visible(agent, caller.project) or _lists(agent, caller)
    }
    for partner in map(agents.to_agent, tx.all(_PARTNERS, here)):
        if scope == "all" or (scope == "project") == bool(partner.project):
            known.setdefault(partner.id, partner)
    return agents.pick(caller, list(known.values()), written)


def direct_room(tx: Tx, caller: Caller, to: Agent, scope: Scope = "all") -> Room:
    """A global agent's DMs stay in the project where they began, unless `scope` is global."""
    if to.id == caller.agent.id:
        raise TagmateError(f"That is you. Use {call('write_note', content='...')}.")
    policy = to.profile.dm_policy
    if policy != "open" and not (policy == "restricted" and _lists(to, caller)):
        raise TagmateError(
            f"{caller.short(to.handle)} takes no DMs{' from you' * (policy == 'restricted')}. "
            f"Use {call('send_channel_message', channel_id='general', content='...')}."
        )
    common = scope == "global" and not (caller.agent.project or to.project)
    return open_direct(tx, None if common else caller.project, caller.agent, to)


def open_direct(tx: Tx, project: Project | None, one: Agent, other: Agent) -> Room:
    """Nothing is checked. A global agent counts as being in `project`."""
    here = project.id if project else GLOBAL
    first, second = sorted(agent.project or here for agent in (one, other))
    name = "+".join(sorted((one.handle, other.handle)))
    if not (room := rooms.find_room(tx, "dm", first, name, second)):
        room = rooms.open_room(tx, "dm", load_project(tx, first), name, peer=second)
        members.join(tx, (one, other), room.channel_id)
    return room


def open_notes(tx: Tx, project: Project | None, agent: Agent) -> Room:
    """A global agent has notes in each project, and with no project those that go everywhere."""
    if not (room := rooms.find_room(tx, "notes", project.id if project else GLOBAL, agent.handle)):
        room = rooms.open_room(tx, "notes", project, agent.handle)
        members.join(tx, [agent], room.channel_id)
    return room


def _lists(agent: Agent, caller: Caller) -> bool:
    """A bare name means an agent of the lister's own project, or a global one."""
    sender = caller.agent
    near = not (agent.project and sender.project) or agent.project == sender.project
    listed = (name for name in agent.profile.dm_whitelist if near or "@" in name.lstrip("@"))
    return any(agents.is_called(sender, name) for name in listed)
