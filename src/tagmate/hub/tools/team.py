"""Asking people, in a channel that is bridged to their chat."""

from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.hub import names, posts, rooms, sending, wording
from tagmate.hub.agents import Caller
from tagmate.hub.bridge import rows
from tagmate.hub.posts import POSTS, Posted
from tagmate.hub.rooms import Room
from tagmate.hub.session import Call, Hub
from tagmate.hub.tables import outgoing
from tagmate.hub.tools.arguments import Name, draft
from tagmate.hub.tools.messages import MAX_WAIT
from tagmate.store.database import Tx
from tagmate.store.schema import messages

_m = messages.c


async def ask_team(
    call: Call,
    question: str = "",
    channel_id: Name = "",
    timeout_seconds: Annotated[float, Field(ge=0, le=MAX_WAIT)] = 50,
    question_id: Annotated[int, Field(ge=1, le=2**53)] | None = None,
) -> str:
    """Ask the team's people in their chat, and wait for a person's answer. For decisions that you
    can't make yourself. With question_id, go on waiting for an earlier question."""
    if question_id and question.strip():
        raise TagmateError("Give question to ask something new, or question_id to go on waiting.")
    if not (question_id or question.strip()):
        raise TagmateError(f"Say what to ask: {names.call('ask_team', question='...')}.")
    number = question_id or await call.write(_ask, call.hub, question, channel_id)
    found = await call.hub.watch.until(lambda: call.read(_answers, number), timeout_seconds)
    return found or await call.read(_unanswered, number)


def _ask(tx: Tx, caller: Caller, hub: Hub, question: str, written: str) -> int:
    room = rooms.existing_channel(tx, caller.project, written) if written.strip() else None
    room = room or _bridged(tx, caller)
    number = sending.send(tx, caller, room, draft(hub, question))
    hub.pace(caller)
    rows.offer(tx, room.channel_id, number, question=True)
    return number


def _bridged(tx: Tx, caller: Caller) -> Room:
    """The project's own, or else a global one. A linked project's people must be chosen."""
    reachable = {room.channel_id: room for room in rooms.channels_for(tx, caller.project)}
    found = [reachable[b.channel_id] for b in rows.all_bridges(tx) if b.channel_id in reachable]
    for home in (caller.project.id, names.GLOBAL):
        for room in found:
            if room.project == home and not room.archived:
                return room
    raise TagmateError(
        "No channel of yours is bridged to the team's chat, so ask your user. A person can set "
        f"that up with `tagmate agents bridge {caller.project.name}:general '#CHANNEL'`."
    )


def _question(tx: Tx, caller: Caller, number: int) -> tuple[Posted, Room]:
    reachable = {room.channel_id: room for room in rooms.channels_for(tx, caller.project)}
    for post in posts.posts_by_id(tx, [number]):
        if post.channel_id in reachable:
            return post, reachable[post.channel_id]
    raise TagmateError(
        f"There is no question {number} that you can read. It may have been deleted."
    )


def _answers(tx: Tx, caller: Caller, number: int) -> str:
    """Only people answer: neither another agent nor the teammate does."""
    question, room = _question(tx, caller, number)
    thread = _m.channel_id == room.channel_id, _m.thread == question.thread, _m.id > number
    by_people = POSTS.where(*thread, _m.author_role >= int(Role.MEMBER)).order_by(_m.id).limit(10)
    lines = [wording.line(caller, Posted._make(row), room) for row in tx.all(by_people)]
    title = f"Answer to [{number}] in {wording.title(caller, room)}:"
    return "\n".join((title, *lines)) if lines else ""


def _unanswered(tx: Tx, caller: Caller, number: int) -> str:
    _, room = _question(tx, caller, number)
    why = ""
    if not rows.bridge_from(tx, room.channel_id):
        why = " That channel is not bridged, so people see it only in Tagmate's console."
    elif tx.one(select(outgoing).where(outgoing.c.message_id == number)):
        why = " It has yet to reach their chat, which needs `tagmate serve` to be running."
    again = names.call("ask_team", question_id=number)
    return f"No answer to [{number}] yet.{why} To go on waiting: {again}."


READ_ONLY = ()
TOOLS = (ask_team,)
