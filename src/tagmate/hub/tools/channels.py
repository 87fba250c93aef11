"""Channels and subscriptions."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from tagmate.core.errors import TagmateError
from tagmate.hub import members, names, registering, rooms, sending, wording
from tagmate.hub.agents import Caller
from tagmate.hub.rooms import Room
from tagmate.hub.session import Call
from tagmate.hub.tools.arguments import Name, Scope
from tagmate.store.database import Tx


async def create_channel(
    call: Call,
    channel_id: Name,
    description: Annotated[str, Field(max_length=500)],
    is_default: bool = False,
    scope: Scope = "all",
) -> str:
    """Create a channel in this project, or for all projects with scope global. Agents are
    subscribed to a default channel unless they opt out."""
    about = wording.one_line(call.hub.clean(description), 500)

    def work(tx: Tx, caller: Caller) -> str:
        where: Scope = "global" if scope == "global" else "project"
        room, home, name = rooms.locate(tx, caller.project, channel_id, where)
        if not room:
            room = sending.create_channel(tx, caller, home, name, about, is_default)
        elif room.description or room.archived or (home and home != caller.project):
            return f"{_describe(caller, room)}\nIt was there already, and is unchanged."
        else:  # It was made on first use, with nothing said about it.
            values = {"description": about, "is_default": is_default or room.is_default}
            room = rooms.change_room(tx, caller.agent.person, room, "describe", **values)
            members.admit(tx, room)
        title = wording.title(caller, room)
        joining = f" To hear it: {names.call('subscribe_to_channel', channel_id=title)}."
        return f"Created {title}.{joining * (not members.is_member(tx, caller.agent, room))}"

    return await call.write(work)


async def archive_channel(
    call: Call, channel_id: Name, restore: bool = False, scope: Scope = "all"
) -> str:
    """Close a finished channel to new messages. It can still be read and searched."""

    def work(tx: Tx, caller: Caller) -> str:
        room = rooms.existing_channel(tx, caller.project, channel_id, scope)
        rules, title = call.hub.rules, wording.title(caller, room)
        if room.project not in (names.GLOBAL, caller.project.id):
            raise TagmateError(f"Only the agents of {room.label} can archive or restore {title}.")
        standing = rules.project_channels if room.project else rules.global_channels
        if room.name in standing and not restore:
            leaving = names.call("unsubscribe_from_channel", channel_id=title)
            raise TagmateError(f"The operator keeps {title} open. To stop hearing it: {leaving}.")
        if room.archived == restore:
            if restore:
                rooms.require_space(tx, caller.project if room.project else None)
            change = "restore" if restore else "archive"
            rooms.change_room(tx, caller.agent.person, room, change, archived=not restore)
        return f"{'Restored' if restore else 'Archived'} {title}."

    return await call.write(work)


async def list_channels(call: Call, include_archived: bool = False, scope: Scope = "all") -> str:
    """The channels that you can use, with those that you are subscribed to marked."""

    def work(tx: Tx, caller: Caller) -> str:
        joined = set(members.rooms_of(tx, caller))
        found = [r for r in rooms.channels_for(tx, caller.project) if rooms.in_scope(r, scope)]
        shown = [room for room in found if include_archived or not room.archived]
        return _listed(caller, shown, joined) or "No channels."

    return await call.read(work)


async def subscribe_to_channel(call: Call, channel_id: Name, scope: Scope = "all") -> str:
    """Get a channel's messages from now on. This is saved in your agent file."""

    def work(tx: Tx, caller: Caller) -> str:
        room = sending.channel_for(tx, caller, call.hub.rules, channel_id, scope)
        registering.subscribe(tx, caller, room, subscribed=True)
        return f"Subscribed to {wording.title(caller, room)}.{_unsaved(caller)}"

    return await call.write(work)


async def unsubscribe_from_channel(call: Call, channel_id: Name, scope: Scope = "all") -> str:
    """Stop getting a channel's messages. This is saved in your agent file."""

    def work(tx: Tx, caller: Caller) -> str:
        room = rooms.existing_channel(tx, caller.project, channel_id, scope)
        registering.subscribe(tx, caller, room, subscribed=False)
        return f"Unsubscribed from {wording.title(caller, room)}.{_unsaved(caller)}"

    return await call.write(work)


async def get_my_subscriptions(call: Call) -> str:
    """The channels whose messages you get."""

    def work(tx: Tx, caller: Caller) -> str:
        joined = [room for room in members.rooms_of(tx, caller) if room.kind == "channel"]
        return _listed(caller, joined, set()) or f"None. See {names.call('list_channels')}."

    return await call.read(work)


def _listed(caller: Caller, shown: list[Room], joined: set[Room]) -> str:
    return wording.grouped(
        (wording.heading(caller.project, r.project, r.label), _describe(caller, r, r in joined))
        for r in shown
    )


def _describe(caller: Caller, room: Room, subscribed: bool = False) -> str:
    states = {"subscribed": subscribed, "default": room.is_default, "archived": room.archived}
    marks = ", ".join(state for state, holds in states.items() if holds)
    about = wording.one_line(room.description)
    return wording.title(caller, room) + f" ({marks})" * bool(marks) + f" - {about}" * bool(about)


def _unsaved(caller: Caller) -> str:
    away = caller.agent.file and not Path(caller.agent.file).exists()
    return " Your agent file is on another machine: change `channels` there too." * bool(away)


READ_ONLY = (list_channels, get_my_subscriptions)
TOOLS = (
    *(create_channel, archive_channel, subscribe_to_channel, unsubscribe_from_channel),
    *READ_ONLY,
)
