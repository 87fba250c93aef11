"""An agent's notes, which never expire."""

from collections.abc import Sequence

from tagmate.core.errors import TagmateError
from tagmate.hub import agents, names, posts, rooms, sending, wording
from tagmate.hub.agents import Agent, Caller
from tagmate.hub.names import GLOBAL
from tagmate.hub.posts import Posted
from tagmate.hub.rooms import Room
from tagmate.hub.session import Call
from tagmate.hub.tools.arguments import Limit, Name, Query, Scope, Tags, draft
from tagmate.store.database import Tx


async def write_note(
    call: Call,
    content: str,
    tags: Tags | None = None,
    session_context: Query = "",
    scope: Scope = "all",
) -> str:
    """Keep something that you learned, for later sessions. The project's agents can read it.
    A global agent's note stays in this project unless scope is global."""
    note = draft(call.hub, content, None, tags or (), session_context)

    def work(tx: Tx, caller: Caller) -> str:
        if scope == "global" and caller.agent.project:
            sharing = names.call("send_channel_message", channel_id="global:general", content="...")
            raise TagmateError(f"Your notes stay in your project. To tell all projects: {sharing}.")
        room = sending.open_notes(tx, None if scope == "global" else caller.project, caller.agent)
        call.hub.pace(caller)
        return f"Noted [{sending.send(tx, caller, room, note)}]."

    return await call.write(work)


async def search_my_notes(
    call: Call, query: Query = "", tags: Tags | None = None, limit: Limit = 10
) -> str:
    """Find your notes by words and meaning, or by tags, all of which a note must have."""
    return await _show(call, "", query, tags or (), limit)


async def get_recent_notes(call: Call, limit: Limit = 10, session_id: Query = "") -> str:
    """Your latest notes. session_id picks those whose session_context holds it."""
    return await _show(call, "", "", (), limit, " ".join(session_id.split()))


async def peek_agent_notes(
    call: Call, target_agent: Name, query: Query = "", limit: Limit = 10, tags: Tags | None = None
) -> str:
    """Read or search another agent's notes, to learn from them."""
    return await _show(call, target_agent or " ", query, tags or (), limit)


async def _show(
    call: Call, whose: str, query: str, tags: Sequence[str], limit: int, session: str = ""
) -> str:
    def tagged(post: Posted) -> bool:
        return set(tags) <= set(post.tag_list)

    caller, books = await call.read(_notebooks, whose)
    if query.strip():
        found, remark = await call.hub.finder.find(books, query, limit, tagged if tags else None)
    else:
        found, remark = await call.hub.db.read(posts.latest_in, books, limit, tags, session), ""
    shown = wording.listing(caller, found, {room.channel_id: room for room in books})
    return "\n".join(filter(None, (shown or "No notes found.", remark)))


def _notebooks(tx: Tx, caller: Caller, whose: str) -> tuple[Caller, list[Room]]:
    owner = _owner(tx, caller, whose) if whose else caller.agent
    homes = [owner.project] if owner.project else [caller.project.id, GLOBAL]
    return caller, [r for home in homes if (r := rooms.find_room(tx, "notes", home, owner.handle))]


def _owner(tx: Tx, caller: Caller, written: str) -> Agent:
    known = agents.within_reach(tx, caller.project)
    shown = [a for a in known if a.id == caller.agent.id or agents.is_visible(a, caller.project)]
    return agents.pick(caller, shown, written)


READ_ONLY = (search_my_notes, get_recent_notes, peek_agent_notes)
TOOLS = (write_note, *READ_ONLY)
