"""One room of the agent hub: a channel, a DM or an agent's notes. People post in channels."""

import json
import secrets
import time
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from tagmate.core.chat import Message, Place
from tagmate.core.errors import TagmateError
from tagmate.hub import overview
from tagmate.hub.bridge.changes import survey
from tagmate.hub.bridge.rows import names_teammate
from tagmate.hub.posts import Posted, posts_by_id
from tagmate.hub.rooms import Room, load_room
from tagmate.hub.rules import load_rules
from tagmate.runtime.context import Scope
from tagmate.store.database import Tx
from tagmate.store.runs import IN_CHAT, UNFINISHED, find_runs
from tagmate.store.schema import runs
from tagmate.web.console.gates import Operator, OperatorScope
from tagmate.web.console.pages.hub import live_page
from tagmate.web.console.viewer import NotFound
from tagmate.web.console.views import done

router = APIRouter(include_in_schema=False)

PAGE = 50


@router.get("/hub/rooms/{folder}")
async def room_page(
    request: Request,
    viewer: Operator,
    scope: OperatorScope,
    thread: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    before: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    q: Annotated[str, Query(max_length=200)] = "",
) -> Response:
    room, services = await _room(scope), scope.services
    kept_since = load_rules(services.settings.data_dir).kept_since

    def read(tx: Tx) -> dict[str, object]:
        key = _message(tx, room, thread).thread if thread else ""
        which = {"thread": key, "words": services.clean(q)}
        found = overview.latest_posts(
            tx, room, PAGE + 1, kept_since=kept_since, before=before, **which
        )
        shown = found[:PAGE][::-1]
        roots = posts_by_id(tx, {post.root for post in shown if post.root and post.thread_id})
        return {
            "posts": shown,
            "earlier": shown[0].id if len(found) > PAGE else 0,
            "roots": {post.id: post for post in roots if post.at >= kept_since},
            "listed": overview.listed_rooms(tx, room.project),
            "members": overview.members_of(tx, room),
            "span": next((span for span in survey(tx, services) if span.room == room), None),
            "working": find_runs(tx, runs.c.channel_id == room.channel_id, UNFINISHED, IN_CHAT),
        }

    values = {"room": room, "thread": thread, "before": before, "q": q, "pretty": _pretty}
    values |= {"audited": await viewer.open(scope)} | await scope.db.read(read)
    return await live_page(request, "hub/room.html", **values)


@router.post("/hub/rooms/{folder}/say")
async def say(
    request: Request,
    scope: OperatorScope,
    text: Annotated[str, Form()] = "",
    thread: Annotated[int, Form(ge=0, lt=2**31)] = 0,
) -> Response:
    """It goes through intake, as a person's message does on any platform."""
    room, text = await _room(scope), text.replace("\r\n", "\n").strip()
    if room.kind != "channel" or room.archived:
        raise TagmateError("People can post only in channels, and not in an archived one.")
    if not text:
        raise TagmateError("Write something first.")
    if len(text) > (most := load_rules(scope.services.settings.data_dir).max_message_length):
        raise TagmateError(f"That is {len(text):,} characters, and the most is {most:,}.")
    key = secrets.token_hex(8)
    within = (await scope.db.read(_message, room, thread)).thread if thread else key
    me, addressed = scope.directors[0], names_teammate(text)
    message = Message(Place(room.channel, within), key, me, text, time.time(), addressed)
    await request.state.app.local.receive(message)
    return done(request, f"/hub/rooms/{room.channel.folder}" + f"?thread={thread}" * bool(thread))


async def _room(scope: Scope) -> Room:
    if not (room := await scope.db.read(load_room, scope.channel_id)):
        raise NotFound("That is not one of the agents' channels.")
    return room


def _message(tx: Tx, room: Room, number: int) -> Posted:
    for post in posts_by_id(tx, [number]):
        if post.channel_id == room.channel_id:
            return post
    raise NotFound("That message is gone.")


def _pretty(metadata: str) -> str:
    return json.dumps(json.loads(metadata), indent=2, ensure_ascii=False)
